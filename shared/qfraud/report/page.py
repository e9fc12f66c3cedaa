"""report.html: one file that needs no network."""

from collections.abc import Mapping
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from qfraud.backends import BackendChoice
from qfraud.models import describe
from qfraud.protocol.questions import PARTS
from qfraud.report import backends, figures
from qfraud.report.labels import describe_rows, describe_whole_graph, figure_rows
from qfraud.training.coordinator import Outcome


def report_page(outcome: Outcome, summary: Mapping[str, Any]) -> str:
    card = outcome.model.card
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qfraud.report", "."), autoescape=True
    )
    settings = card.settings | card.plan.recipe.model_dump(exclude_none=True)
    if card.plan.graph is not None:
        settings |= card.plan.graph.model_dump(exclude={"scales"})
    # The table of backends says who ran on what; of these settings, only changed ones are news.
    for name, field in BackendChoice.model_fields.items():
        if settings.get(name) == field.default:
            settings.pop(name, None)
    settings.pop("group", None)
    jobs = summary.get("device_jobs", [])
    return templates.get_template("page.html").render(
        title=describe(card.plan.model).title,
        card=card,
        summary=summary,
        tested=describe_rows(summary),
        whole_graph=describe_whole_graph(summary),
        figure_rows=figure_rows(summary),
        parts=zip(PARTS, outcome.class_counts.astype(int).tolist(), strict=True),
        columns=list(dict.fromkeys(feature.column for feature in card.plan.features)),
        settings={name: value for name, value in settings.items() if value not in (None, [])},
        backend_rows=backends.backend_rows(summary),
        job_columns=backends.JOB_COLUMNS,
        job_rows=backends.job_rows(jobs),
        job_notes=backends.job_notes(jobs),
        charts=[
            figures.precision_recall(outcome.test, card.threshold),
            figures.scores_by_class(outcome.test, card.threshold),
            figures.loss_by_round(outcome.history, card.best_round),
            figures.precision_by_round(outcome.history, card.best_round),
        ],
        plotly=get_plotlyjs(),
    )
