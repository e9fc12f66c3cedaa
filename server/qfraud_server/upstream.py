"""The ServerApp as an upstream SuperLink loads it: its settings come from `flwr run`."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from qfraud.core.errors import InputError
from qfraud.federation.upstream import UpstreamConfig
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.flower_log import events_in_flowers_log
from qfraud_server.settings import RunSettings
from qfraud_server.stored_run import stored_run


def build_upstream_server_app() -> ServerApp:
    outer = ServerApp()

    @outer.main()
    def main(grid: Grid, context: Context) -> None:
        config = UpstreamConfig(context.run_config, "--run-config")
        folder, overwrite = config.paths("out")[0], config.take("overwrite") is True
        settings = RunSettings.parse(config.rest)
        if settings.clients is None:
            raise InputError("--run-config needs a value for clients")
        attendance, training = settings.among(settings.clients), TrainingSettings.pick(settings)
        with (
            events_in_flowers_log() as events,
            stored_run(folder, training, attendance, overwrite, events) as app,
            threadpool_limits(1),
        ):
            app(grid, context)

    return outer
