"""The ServerApp as a stock SuperLink loads it: its settings come from `flwr run`."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from qfraud.core.errors import InputError
from qfraud.federation.upstream import UpstreamConfig, log_beside_flower
from qfraud.model_api.settings import TrainingSettings
from qfraud_server.settings import RunSettings
from qfraud_server.stored_run import stored_run


def build_upstream_server_app() -> ServerApp:
    stock = ServerApp()

    @stock.main()
    def main(grid: Grid, context: Context) -> None:
        log_beside_flower("qfraud", "qfraud_server")
        config = UpstreamConfig(context.run_config, "--run-config")
        folder, overwrite = config.paths("out")[0], config.take("overwrite") is True
        settings = RunSettings.parse(config.rest)
        if settings.clients is None:
            raise InputError("--run-config needs a value for clients")
        attendance, training = settings.among(settings.clients), TrainingSettings.pick(settings)
        with stored_run(folder, training, attendance, overwrite) as app, threadpool_limits(1):
            app(grid, context)

    return stock
