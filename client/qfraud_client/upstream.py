"""The ClientApp as an upstream SuperNode loads it, in a new process for every message."""

import logging

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from threadpoolctl import threadpool_limits

from qfraud.core.errors import QFraudError
from qfraud.core.process import sole_use_of
from qfraud.federation import wire
from qfraud.federation.kits import check_name
from qfraud.federation.upstream import UpstreamConfig
from qfraud.report.flower_log import events_in_flowers_log
from qfraud_client.app import hiding_errors
from qfraud_client.bank import bank_app
from qfraud_client.settings import BankSettings

log = logging.getLogger(__name__)


def build_upstream_client_app() -> ClientApp:
    # Flower would send the server the text of an error met while reading the data.
    outer = ClientApp(mods=[_logging, hiding_errors(_log_error)])
    outer.train()(_handle)
    for action in wire.QUERY_ACTIONS:
        outer.query(action)(_handle)
    return outer


def _logging(message: Message, context: Context, handle: ClientAppCallable) -> Message:
    with events_in_flowers_log():
        return handle(message, context)


def _handle(message: Message, context: Context) -> Message:
    config = UpstreamConfig(context.node_config, "--node-config")
    name, folder = check_name(str(config.take("name"))), config.paths("out")[0]
    paths, test_paths = config.paths("data"), config.paths("test", required=False)
    settings = BankSettings.parse(config.rest)
    with sole_use_of(folder):
        app, _ = bank_app(name, paths, test_paths, folder, settings, _log_error)
        with threadpool_limits(1):
            return app(message, context)


def _log_error(error: Exception) -> None:
    log.error("%s", error, exc_info=None if isinstance(error, QFraudError) else error)
