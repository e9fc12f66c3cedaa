"""A folder with each bank's rows in files of its own, for trying a deployment on one table."""

import json
from contextlib import suppress
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.core.files import PRIVATE_MODE, USUAL_MODE, narrow_mode, write_atomically
from qfraud.core.process import sole_use_of
from qfraud.data.shard_file import FILE_NAMES, shard_files
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import Banks

SERVER_CONFIG = "server.toml"


def write_shards(
    folder: Path, banks: Banks, settings: SimulationSettings, overwrite: bool = False
) -> None:
    """The same shards again are no change. Others take their place only with `overwrite`."""
    for_server = {"clients": len(banks.shards), "seed": settings.seed}
    graph_only = {"model", "learning"} if settings.reads_graph else set()
    model = settings.model_dump(include=graph_only, exclude_none=True)
    rate = {} if settings.fraud_rate is None else {"fraud_rate": settings.fraud_rate}
    lines = (
        f"{name} = {json.dumps(value)}\n" for name, value in (for_server | model | rate).items()
    )
    files = {
        folder / shard.name / name: content
        for shard in (shard.derived(settings) for shard in banks.shards)
        for name, content in shard_files(shard.rows, shard.test).items()
    }
    files[folder / SERVER_CONFIG] = "".join(lines).encode()

    with sole_use_of(folder):
        earlier = [path for name in FILE_NAMES for path in folder.glob(f"bank-*/{name}")]
        stale = [path for path in earlier if path not in files]
        kept = {path for path in files if path.is_file() and path.read_bytes() == files[path]}
        if not overwrite and (stale or any(path.exists() for path in files.keys() - kept)):
            raise InputError(
                f"{folder} holds other shards; choose another --out, or add --overwrite"
            )
        for path in stale:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        for path, content in files.items():
            if path in kept:
                narrow_mode(path, _mode(path))
            else:
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, content, _mode(path))


def _mode(path: Path) -> int:
    return PRIVATE_MODE if path.suffix == ".parquet" else USUAL_MODE
