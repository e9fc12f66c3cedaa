"""A site's banks on an upstream SuperLink and SuperNodes, with TLS."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from benchmarks.deployment.processes import LOOPBACK, Process, free_port, wait_until
from benchmarks.deployment.site import Site
from qfraud.federation import kits

APP = Path(__file__).parents[2] / "deploy" / "flower"


class UpstreamFlower:
    def __init__(self, site: Site) -> None:
        self._site, kit = site, site.kits / "server"
        self._authority = kit / kits.AUTHORITY
        self.link = site.start(
            "superlink",
            *("flower-superlink", "--host", LOOPBACK, "--port", site.port),
            *("--ssl-certfile", kit / kits.CERTIFICATE, "--ssl-keyfile", kit / kits.KEY),
            *("--ssl-ca-certfile", self._authority, "--disable-runtime-dependency-installation"),
            env=self._environment("superlink"),
        )
        wait_until(self._listens, 120, lambda: f"SuperLink:\n{self.link.output}")
        self.nodes = [self._node(name) for name in site.names]

    def run(self) -> Process:
        site, env = self._site, self._environment("flwr")
        # With no other connection in this file, `flwr` can reach nothing but our SuperLink.
        (Path(env["FLWR_HOME"]) / "config.toml").write_text(
            f'[superlink]\ndefault = "site"\n[superlink.site]\naddress = "{site.address}"\n'
            f"root-certificates = {json.dumps(str(self._authority))}\n"
        )
        config = _pairs(out=site.run, config=site.server_config, rounds=site.settings.rounds)
        command = "flwr", "run", APP, "site", "--stream", "--run-config", config
        return site.start("flwr-run", *command, env=env)

    def _node(self, name: str) -> Process:
        site, (data, test) = self._site, self._site.files(name)
        config = _pairs(
            name=name, data=data, test=test, out=site.out(name), allow_clear=site.allow_clear
        )
        return site.start(
            name,
            *("flower-supernode", "--superlink", site.address),
            *("--root-certificates", self._authority, "--host", LOOPBACK, "--port", free_port()),
            *("--node-config", config),
            env=self._environment(name),
        )

    def _environment(self, owner: str) -> dict[str, str]:
        home = self._site.root / "flower" / owner
        home.mkdir(parents=True, exist_ok=True)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return {"FLWR_HOME": str(home), "PATH": path}

    def _listens(self) -> bool:
        with suppress(OSError), socket.create_connection((LOOPBACK, self._site.port), 1):
            return True
        return False


def _pairs(**values: object) -> str:
    return " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in values.items())
