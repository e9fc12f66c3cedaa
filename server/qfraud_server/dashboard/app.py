"""The dashboard's routes. All run on one event loop, so the runs need no lock."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import FileResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST

from qfraud.model_api.model_file import MODEL_FILE_NAME
from qfraud.report.document import ASSETS, json_bytes, plotly_script
from qfraud.report.run_folder import LOG_FILE_NAME, REPORT_FILE_NAME
from qfraud_server.dashboard import views
from qfraud_server.dashboard.prometheus import exposition
from qfraud_server.dashboard.runs import Run, Runs

Stamps = Annotated[list[str], Query(default_factory=list)]

_PAGE_ASSETS = files("qfraud_server.dashboard") / "assets"
# The report's scripts are inline, so it runs in a sandbox, apart from the dashboard's origin.
_REPORT_POLICY = {"content-security-policy": "sandbox allow-scripts; frame-ancestors 'none'"}


@dataclass
class Visits:
    """When a page last polled the dashboard, by the monotonic clock."""

    last_at: float | None = None


def build_app(runs: Runs, is_healthy: Callable[[], bool], visits: Visits) -> FastAPI:
    app = FastAPI(openapi_url=None)
    assets = {file.name: file for folder in (ASSETS, _PAGE_ASSETS) for file in folder.iterdir()}
    assets["plotly.js"] = plotly_script()

    def named(name: str) -> Run:
        if (run := runs.current().get(name)) is None:
            raise HTTPException(404, "there is no such run")
        return run.refresh()

    def as_json(content: Any) -> Response:
        return Response(json_bytes(content), media_type="application/json")

    @app.get("/")
    async def page() -> Response:
        return FileResponse(str(assets["index.html"]))

    @app.get("/assets/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        kept = {"cache-control": "private, max-age=86400"} if name == "plotly.js" else {}
        return FileResponse(str(assets[name]), headers=kept)

    @app.get("/api/view")
    async def view(seen: Stamps, run: str = "") -> Response:
        """The view of `run`, or else of the only run, or else a comparison of all runs."""
        names = list(runs.current())
        if run in names or len(names) == 1:
            shown = named(run if run in names else names[0])
            content = {"name": shown.name, "run": views.run_view(shown, seen)}
        else:
            content = {"comparison": views.comparison_view(runs.refreshed(), seen)}
        visits.last_at = time.monotonic()
        return as_json(content | {"names": names})

    @app.get("/api/log")
    async def log(
        run: str, kind: views.LogKind = "all", client: str = "", text: str = ""
    ) -> Response:
        return as_json(views.log_view(named(run), kind, client, text))

    @app.get("/files/{name}")
    async def download(name: str, run: str) -> Response:
        shown = named(run)
        offered = [LOG_FILE_NAME, *([MODEL_FILE_NAME, REPORT_FILE_NAME] if shown.results else [])]
        if name not in offered or not (path := shown.folder / name).is_file():
            raise HTTPException(404, "the run has no such file")
        if name == REPORT_FILE_NAME:
            return FileResponse(path, headers=_REPORT_POLICY)
        # Read at one go: the log may grow while it is sent.
        saved = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(path.read_bytes(), headers=saved, media_type="application/octet-stream")

    @app.get("/healthz")
    async def health() -> Response:
        well = is_healthy()
        return JSONResponse({"status": "ok" if well else "stalled"}, 200 if well else 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(exposition(runs.refreshed()), media_type=CONTENT_TYPE_LATEST)

    return app
