"""The Compose files, for real. Containers belong to a project of the test's own."""

import json
import os
import re
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import qfraud
from benchmarks.deployment.browser import ADDRESS
from benchmarks.deployment.processes import LOOPBACK, free_port
from tests.support.tables import transactions

pytestmark = pytest.mark.compose

ROOT = Path(__file__).parents[2]
BANKS = [f"bank-{number:02}" for number in range(1, 16)]


def output(*command, check=True, seconds=120, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=seconds, **options)
    assert done.returncode == 0 or not check, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout if done.returncode == 0 else None


class Project:
    def __init__(self, file, variables):
        plugin = output("docker", "compose", "version", check=False)
        tool = ["docker", "compose"] if plugin else [shutil.which("docker-compose")]
        self._command = [*tool, "-f", ROOT / file, "-p", f"qfraud-test-{secrets.token_hex(4)}"]
        given = {name: str(value) for name, value in variables.items()}
        self._environment = os.environ | {"COMPOSE_HTTP_TIMEOUT": "600"} | given

    def run(self, *arguments, seconds=600):
        return output(*self._command, *arguments, seconds=seconds, env=self._environment)

    def containers(self):
        found = json.loads(output("docker", "inspect", *self.run("ps", "-a", "-q").split()))
        return {
            container["Config"]["Labels"]["com.docker.compose.service"]: container
            for container in found
        }

    def wait_until(self, condition, seconds):
        end = time.monotonic() + seconds
        while not condition(containers := self.containers()):
            assert time.monotonic() < end, self.run("logs", "--tail", "8")
            time.sleep(4)
        return containers

    def finish(self, seconds):
        def ended(containers):
            return all(
                container["State"]["Status"] == "exited" for container in containers.values()
            )

        containers = self.wait_until(ended, seconds)
        failed = [
            name
            for name, container in containers.items()
            if container["State"]["ExitCode"] or container["RestartCount"]
        ]
        assert not failed, self.run("logs", "--tail", "30", *failed)


@contextmanager
def started(file, **variables):
    dashboard = {"QFRAUD_DASHBOARD_PORT": free_port(), "QFRAUD_DASHBOARD_LINGER": 45}
    project = Project(file, dashboard | variables)
    try:
        project.run("up", "--detach")
        yield project
    finally:
        project.run("down", "--volumes")


@pytest.fixture(scope="module", autouse=True)
def images():
    Project("docker-compose.yml", {}).run("build", seconds=1500)


@pytest.fixture
def user(tmp_path):
    return "1000:1000" if os.getuid() == 0 else f"{os.getuid()}:{os.getgid()}"


def assert_confined(containers, out):
    for name in ("server", "dashboard", *BANKS):
        container = containers[name]
        assert not container["Config"]["User"].startswith("0")
        assert container["HostConfig"]["ReadonlyRootfs"]
        assert container["HostConfig"]["Memory"]
        ports = (container["HostConfig"]["PortBindings"] or {}).values()
        published = [binding["HostIp"] for bindings in ports for binding in bindings]
        assert published == [LOOPBACK] * (name == "dashboard")
    assert not any(
        mount["RW"] for mount in containers["dashboard"]["Mounts"] if mount["Type"] == "bind"
    )
    for name in BANKS:
        mounted = {m["Source"] for m in containers[name]["Mounts"] if m["Type"] == "bind"}
        assert mounted == {
            f"{out}/{folder}/{name}" for folder in ("shards", "kits/clients", "banks")
        }


def assert_a_bank_reaches_the_server_alone(containers):
    """The server has an address on every bank's network; a bank may reach its own only."""

    def reaches(network_of):
        (network,) = containers[network_of]["NetworkSettings"]["Networks"]
        address = containers["server"]["NetworkSettings"]["Networks"][network]["IPAddress"]
        probe = f"import socket; socket.create_connection(('{address}', 9092), 5)"
        command = "docker", "exec", containers["bank-01"]["Id"], "python", "-c", probe
        return output(*command, check=False) is not None

    assert reaches("bank-01")
    assert not reaches("bank-02")
    networks = [name for bank in BANKS for name in containers[bank]["NetworkSettings"]["Networks"]]
    assert len(set(networks)) == len(networks) == 15


def assert_the_printed_address_shows_the_run(project, containers):
    address = re.findall(ADDRESS, project.run("logs", "--no-color", "dashboard"))[0]
    with httpx.Client(base_url=address.split("?")[0], trust_env=False, timeout=60) as web:
        assert web.get("/api/view").status_code == 401
        assert web.get(address, follow_redirects=True).status_code == 200
        assert len(web.get("/api/view").json()["run"]["clients"]) == 15
        assert "qfraud_client_up" in web.get("/metrics").text
    (network,) = containers["dashboard"]["NetworkSettings"]["Networks"]
    for name in ("server", *BANKS):
        assert network not in containers[name]["NetworkSettings"]["Networks"]


def test_fifteen_banks_train_a_good_model(tmp_path, user):
    out = tmp_path / "out"
    with started("docker-compose.yml", QFRAUD_OUT=out, QFRAUD_USER=user) as project:

        def healthy(containers):
            return all(
                containers[n]["State"]["Health"]["Status"] == "healthy"
                for n in ("server", "dashboard", *BANKS)
            )

        containers = project.wait_until(healthy, 300)
        assert_confined(containers, out)
        assert_a_bank_reaches_the_server_alone(containers)
        assert_the_printed_address_shows_the_run(project, containers)
        project.finish(900)

    summary = json.loads((out / "result" / "summary.json").read_text())
    print("average precision", summary["average_precision"])
    assert summary["clients"] == 15
    assert summary["average_precision"] > 0.75
    assert summary["fraud_rate"] == pytest.approx(0.00167, abs=1e-5)
    model = (out / "result" / "model.qfraud").read_bytes()
    assert all((out / "banks" / bank / "model.qfraud").read_bytes() == model for bank in BANKS)
    for bank in BANKS:
        sent = map(json.loads, (out / "banks" / bank / "audit.jsonl").read_text().splitlines())
        assert {line["masked"] for line in sent if line["from_rows"]} == {True}


def test_fifteen_banks_share_signals_on_made_up_cards(tmp_path, user):
    out = tmp_path / "out"  # which Docker makes, so that the containers' user can enter it
    variables = {"QFRAUD_SAMPLE": "cards", "QFRAUD_ROUNDS": 5, "QFRAUD_DASHBOARD_LINGER": 5}
    with started("docker-compose.yml", QFRAUD_OUT=out, QFRAUD_USER=user, **variables) as project:
        project.finish(900)

    summary = json.loads((out / "result" / "summary.json").read_text())
    assert summary["average_precision"] > 10 * summary["fraud_rate"]
    assert "merchant_id" in summary["privacy"]["Shared signals"]
    for bank in BANKS:
        assert qfraud.load(out / "banks" / bank).history.describe()["signals_through"]
        assert (out / "banks" / bank / "gain.html").exists()


def test_the_servers_image_has_no_simulator():
    listing = output(
        "docker", "run", "--rm", "--entrypoint", "pip", "qfraud-server", "freeze"
    ).lower()
    assert "flwr" in listing
    assert not any(name in listing for name in ("torch", "qiskit", "pennylane", "numba", "pandas"))


def test_the_guide_for_separate_machines_ends_with_a_model_at_the_bank(tmp_path, user):
    """The "machines" are two Compose projects, which meet on the server project's network."""
    folders = [tmp_path / name for name in ("kits", "server", "bank")]
    for folder in folders:
        folder.mkdir()
        os.chown(folder, *map(int, user.split(":")))
    kits, server_out, bank_out = folders
    data = tmp_path / "my transactions.csv"
    transactions().to_csv(data, index=False)
    provision = "provision", "/kits", "--host", "server", "--client", "north"
    output("docker", "run", "--rm", "-u", user, "-v", f"{kits}:/kits", "qfraud-server", *provision)

    for_server = {
        "QFRAUD_KIT": kits / "server",
        "QFRAUD_OUT": server_out,
        "QFRAUD_PUBLISH": "127.0.0.1:",
    }
    for_bank = {
        "QFRAUD_KIT": kits / "clients" / "north",
        "QFRAUD_OUT": bank_out,
        "QFRAUD_FILE": data,
        "QFRAUD_CLIENT_OPTIONS": "--allow-clear all",
    }
    with (
        started(
            "deploy/server.yml", QFRAUD_USER=user, QFRAUD_SERVER_OPTIONS="--rounds 5", **for_server
        ) as server,
        started(
            "deploy/bank.yml", QFRAUD_USER=user, QFRAUD_SERVER="server:9092", **for_bank
        ) as bank,
    ):
        (network,) = server.containers()["server"]["NetworkSettings"]["Networks"]
        output("docker", "network", "connect", network, bank.containers()["client"]["Id"])
        bank.finish(300)
        server.finish(60)
    assert qfraud.load(bank_out).evaluate(transactions(seed=1))["average_precision"] > 0.85
