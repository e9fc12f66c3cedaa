"""A whole client: a bank's rows and kit, and a node, until the final model is on its disk."""

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

import qfraud
from qfraud.core.errors import InputError
from qfraud.core.process import heartbeat_file, sole_use_of
from qfraud.federation.kits import ClientKit
from qfraud.federation.link import MEGABYTE, Address
from qfraud.model_api.model_file import MODEL_FILE_NAME, read_model
from qfraud_client.origin import data_digest, model_origin
from qfraud_client.settings import ClientSettings

log = logging.getLogger(__name__)


def take_part(
    paths: Sequence[Path],
    test_paths: Sequence[Path],
    kit_folder: Path,
    folder: Path,
    settings: ClientSettings,
    overwrite: bool = False,
) -> Path:
    """Returns the model's path. With `overwrite`, an earlier model stays until the next comes."""
    kit, address = ClientKit.read(kit_folder), Address.parse(settings.server)
    model = folder / MODEL_FILE_NAME
    with sole_use_of(folder), heartbeat_file(folder):
        if model.exists() and not overwrite:
            read_model(model)
            data = model_origin(folder).data
            if data is not None and data != data_digest(paths, test_paths, settings):
                raise InputError(
                    f"{model} was trained on other data: the files or the column options have "
                    "changed since. To join a new run with these, add --overwrite"
                )
            log.info("%s has its model already; --overwrite would join another run", kit.name)
            return model

        _ensure_kernel_cache(folder / "cache")
        # These take seconds to import, during which the heartbeat should already show life.
        from qfraud_client.bank import bank_app
        from qfraud_client.connection import Connection
        from qfraud_client.gain import report_gain
        from qfraud_client.node import Node
        from qfraud_client.peers import VerifiedPeers

        node = Node(Connection(kit, address, settings.max_message_mb * MEGABYTE), settings.patience)
        received, peers = threading.Event(), VerifiedPeers(kit, folder, settings.pinned())
        app, participant = bank_app(
            kit.name, paths, test_paths, folder, settings, node.on_error, received.set, peers
        )
        # As in a simulation, so that both give the same last digits.
        with threadpool_limits(1):
            node.run(app, received.is_set)
        if settings.baselines:
            report_gain(folder, participant, read_model(model), settings)
    return model


def _ensure_kernel_cache(fallback: Path) -> None:
    """A place for compiled kernels on a machine whose root file system is read-only.

    Call before numba is imported, which otherwise compiles anew at every start.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = [os.environ.get("NUMBA_CACHE_DIR"), Path(qfraud.__file__).parent, user_cache]
    if not any(_could_be_written(Path(place)) for place in places if place):
        os.environ["NUMBA_CACHE_DIR"] = str(fallback)


def _could_be_written(folder: Path) -> bool:
    existing = (path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    return os.access(next(existing), os.W_OK)
