"""The one ServerApp."""

from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from qfraud.settings import TrainingSettings
from qfraud.training.coordinator import Outcome, RoundReport, coordinate
from qfraud_server.federation import GridFederation


def build_server_app(
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None],
    on_finish: Callable[[Outcome], None],
) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        on_finish(coordinate(GridFederation(grid), settings, on_round))

    return app
