"""A whole client: a bank's rows and kit, and a node, until the final model is on its disk."""

import logging
from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from qfraud.core.process import heartbeat_file, sole_use_of
from qfraud.federation.kits import ClientKit
from qfraud.federation.link import MEGABYTE, Address
from qfraud.model_api.model_file import MODEL_FILE_NAME, read_model
from qfraud_client.caches import ensure_kernel_cache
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
    """Returns the model's path. With `overwrite`, an earlier run's model is set aside."""
    kit, address = ClientKit.read(kit_folder), Address.parse(settings.server)
    model = folder / MODEL_FILE_NAME
    with sole_use_of(folder), heartbeat_file(folder):
        if model.exists() and not overwrite:
            read_model(model)
            log.info("%s has its model already; --overwrite would join another run", kit.name)
            return model

        ensure_kernel_cache(folder / "cache")
        # These take seconds to import, during which the heartbeat should already show life.
        from qfraud_client.bank import bank_app
        from qfraud_client.connection import Connection
        from qfraud_client.node import Node
        from qfraud_client.state import set_model_aside

        node = Node(Connection(kit, address, settings.max_message_mb * MEGABYTE), settings.patience)
        app = bank_app(kit.name, paths, test_paths, folder, settings, node.on_error)
        set_model_aside(folder)
        # As in a simulation, so that both give the same last digits.
        with threadpool_limits(1):
            node.run(app, model.exists)
    return model
