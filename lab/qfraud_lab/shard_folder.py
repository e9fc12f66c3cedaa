"""A folder with each bank's rows in files of its own, for trying a deployment on one table."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.core.files import PRIVATE_MODE, USUAL_MODE, narrow_mode, protect_inputs, write_together
from qfraud.core.process import sole_use_of
from qfraud.data.reader import table_files
from qfraud.data.shard_file import FILE_NAMES, ROWS_FILE_NAME, TEST_FILE_NAME, shard_files
from qfraud_lab.settings import SERVER_CONFIG, SimulationSettings
from qfraud_lab.simulation import Banks


def write_shards(
    folder: Path,
    banks: Banks,
    settings: SimulationSettings,
    overwrite: bool = False,
    inputs: Collection[Path] = (),
) -> None:
    """The same shards again are no change. Others take their place only with `overwrite`.

    None of the `inputs`, from which the shards were made, is ever replaced.
    """
    for_server = {"clients": len(banks.shards), "seed": settings.seed}
    graph_only = {"model", "learning"} if settings.reads_graph else set()
    model = settings.model_dump(include=graph_only, exclude_none=True)
    passed_on = {"fraud_rate", "category", "history", "label_delay", "shared"}
    rate = settings.model_dump(include=passed_on, exclude_defaults=True)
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
        folders = {path.parent for path in folder.glob(f"*/{ROWS_FILE_NAME}") if _is_a_shard(path)}
        folders |= {*folder.glob("bank-*")}
        earlier = [path for shard in folders for name in FILE_NAMES for path in shard.glob(name)]
        stale = [path for path in earlier if path not in files]
        kept = {path for path in files if path.is_file() and path.read_bytes() == files[path]}
        changed = [path for path in files if path not in kept]
        lost = [path for path in (*stale, *changed) if path.exists()]
        protect_inputs(lost, inputs)
        if table := next(filter(_is_a_users_table, lost), None):
            raise InputError(f"{table} is not a shard, and would be lost; choose another --out")
        if lost and not overwrite:
            raise InputError(
                f"{folder} holds other shards; choose another --out, or add --overwrite"
            )
        for path in changed:
            path.parent.mkdir(exist_ok=True)
        write_together((path, files[path], _mode(path)) for path in changed)
        for path in kept:
            narrow_mode(path, _mode(path))
        for path in stale:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()


def _is_a_shard(path: Path) -> bool:
    with suppress(InputError):
        return table_files(path)[0].is_shard
    return False


def _is_a_users_table(path: Path) -> bool:
    with suppress(InputError):  # a damaged shard may be replaced
        return path.name in (ROWS_FILE_NAME, TEST_FILE_NAME) and not table_files(path)[0].is_shard
    return False


def _mode(path: Path) -> int:
    return PRIVATE_MODE if path.suffix == ".parquet" else USUAL_MODE
