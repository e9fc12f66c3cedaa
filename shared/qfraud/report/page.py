"""report.html: what a reviewer of the model needs, in one file."""

from collections.abc import Iterator, Mapping
from typing import Any

from qfraud.backends import BackendChoice
from qfraud.data.names import column_key
from qfraud.federation.history_plan import describe_history
from qfraud.metrics.bootstrap import RESAMPLES
from qfraud.model_api.spec import model_spec
from qfraud.privacy.statement import privacy_rows
from qfraud.report import backends, charts
from qfraud.report.circuit import circuit_of
from qfraud.report.document import Alarm, Block, Section, Table, Tiles, html_page
from qfraud.report.gain_page import gains_section
from qfraud.report.intervals import bootstrap_intervals
from qfraud.report.labels import (
    HEADLINE_METRICS,
    METRIC_NAMES,
    NOISY_NOTE,
    RESAMPLED_NOTE,
    counted,
    describe_refit,
    describe_rows,
    describe_setting,
    describe_whole_graph,
    metric_names,
    metric_rows,
    rounded,
    why_no_metrics,
)
from qfraud.report.results import Results
from qfraud.statistics.queries import SPLITS

Intervals = Mapping[str, tuple[float, float]]

_FEW_FRAUDS = 30


def report_page(results: Results) -> bytes:
    card, summary = results.card, results.summary
    title = f"{model_spec(card.plan.model).title}, {card.plan.preset} preset"
    lead = (
        f"Trained across {counted(summary['clients'], 'client')}. Round {card.best_round} of "
        f"{summary['rounds']} was the best. "
    )
    if summary["rows"]:
        lead += (
            f"The metrics are for {summary['test_rows']}: {describe_rows(summary)}. "
            f"No test row had a say in the round or the threshold. {describe_refit(summary)}"
        )
    return html_page(title, list(_sections(results)), lead)


def _sections(results: Results) -> Iterator[Section]:
    card, summary = results.card, results.summary
    intervals = {} if results.is_noisy else bootstrap_intervals(results.test, card.threshold)
    if verdict := summary.get("verdict"):
        yield Section("", [Alarm(verdict)])
    if summary["rows"]:
        yield Section("", [_headline(summary, intervals), *_cautions(results)])
        yield Section("Detection", _detection(summary, intervals), half=True)
    else:
        threshold = Tiles([(METRIC_NAMES["threshold"], rounded(card.threshold), "")])
        yield Section("Detection", [threshold, why_no_metrics(summary)], half=True)
    yield Section("Data", _data(results), half=True)
    if warnings := summary.get("warnings"):
        yield Section("Warnings during the run", warnings)
    if gains := summary.get("bank_gains"):
        yield gains_section(gains)
    if summary.get("baselines") or not gains:
        yield Section("Baselines", _baselines(results))
    if results.test.counts.any(axis=1).all():
        curves = charts.detection(results.test, card.threshold)
        calibration = charts.calibration(results.test)
        yield Section("On the test rows", [*curves, calibration, _calibration_note(results)])
    if curves := charts.by_round(results.history, card.best_round):
        yield Section("Training", curves)
    if privacy := summary.get("privacy"):
        yield Section("Privacy in force", [Table((), privacy_rows(privacy), prose=True)])
    yield Section("Circuit", circuit_of(card.plan))
    if jobs := summary.get("device_jobs"):
        table = Table(backends.JOB_COLUMNS, backends.job_rows(jobs))
        yield Section("Jobs on a device", [table, *backends.job_notes(jobs)])
    yield Section("Settings", [Table((), list(_settings(results).items()))], half=True)
    yield Section("Versions", [Table((), list(card.versions.items()))], half=True)


def _headline(summary: Mapping[str, Any], intervals: Intervals) -> Tiles:
    plain = {"recall": "Fraud caught (recall)", "precision": "Alerts that are fraud"}
    names = METRIC_NAMES | plain
    return Tiles([(names[k], rounded(summary[k]), _span(intervals, k)) for k in HEADLINE_METRICS])


def _span(intervals: Intervals, key: str) -> str:
    ends = intervals.get(key, ())
    # With no false alert among the rows, no resample has one: that is no sign of certainty.
    return "too few errors to tell" if len(set(ends)) == 1 else " to ".join(map(rounded, ends))


def _cautions(results: Results) -> Iterator[str]:
    if (frauds := results.summary["frauds"]) < _FEW_FRAUDS:
        yield f"The test rows hold only {counted(frauds, 'fraud')}, so every metric is rough."
    if results.is_noisy:
        yield f"{NOISY_NOTE} A bootstrap would not see that noise, so there are no intervals."
    if results.summary.get("resampled"):
        yield RESAMPLED_NOTE
    if leaks := results.summary.get("giveaway_columns"):
        # A run of 0.1.0 only named them.
        used = {*map(column_key, leaks)} & results.card.plan.feature_titles().keys()
        fate = "may be leaks" if used else "were left out"
        yield f"These columns alone tell the label, and {fate}: {', '.join(leaks)}."
    if whole_graph := describe_whole_graph(results.summary):
        yield whole_graph


def _detection(summary: Mapping[str, Any], intervals: Intervals) -> list[Block]:
    rows = [
        (*row, _span(intervals, key))
        for key, row in zip(metric_names(summary), metric_rows(summary), strict=True)
    ]
    method = (
        f"An interval holds the middle 95% of {RESAMPLES:,} bootstrap resamples of the test rows. "
        "It shows the luck of those rows, not that of the training."
    )
    if not intervals:
        return [Table((), metric_rows(summary))]
    return [Table(("Metric", "Value", "95% interval"), rows), method]


def _data(results: Results) -> list[Block]:
    rows = [
        (part.capitalize(), f"{good:,.0f}", f"{bad:,.0f}", f"{bad / max(good + bad, 1):.3%}")
        for part, (good, bad) in zip(SPLITS, results.class_counts, strict=True)
    ]
    plan = results.card.plan
    history, of_history = plan.history, plan.wordings()
    columns = [title for key, title in plan.feature_titles().items() if key not in of_history]
    names = ", ".join(columns) or "none but those of its history"
    built = describe_history(history, plan.data_schema) if history else []
    return [
        Table(("Rows", "Legitimate", "Fraud", "Fraud rate"), rows),
        f"The model reads {counted(len(columns), 'column')}: {names}.",
        *([f"History: {'; '.join(built)}."] if built else []),
        Table(("Backend", "Used by"), backends.backend_rows(results.summary)),
    ]


def _baselines(results: Results) -> list[Block]:
    if not (baselines := results.summary.get("baselines")):
        return ["None was run beside this model, so this page shows no gain over a classical one."]
    rivals = {"This model": results.summary}
    for name, metrics in baselines.items():
        rivals[name.replace("_", " ").capitalize().replace("gnn", "GNN")] = metrics
    rows = [
        [name, *(rounded(metrics.get(key)) for key in HEADLINE_METRICS)]
        for name, metrics in rivals.items()
    ]
    note = (
        "All on the same test rows. A pooled model is classical, and needs every bank's rows in "
        "one place. A gap that is smaller than the intervals above may be chance."
    )
    return [Table(("Model", *(METRIC_NAMES[key] for key in HEADLINE_METRICS)), rows), note]


def _calibration_note(results: Results) -> str:
    if results.card.plan.hyperparameters.loss != "log_loss":
        return "This model's score ranks rows and is no probability: it need not meet the diagonal."
    return (
        "Calibration: where the points meet the diagonal, a score can be read as the probability "
        "of fraud. The bars are 95% intervals."
    )


def _settings(results: Results) -> dict[str, Any]:
    plan = results.card.plan
    settings = dict(results.card.settings)
    for chosen in (plan.architecture, plan.hyperparameters, *plan.derivations):
        settings |= chosen.model_dump(exclude={"kind", "scales", "aggregates"}, exclude_none=True)
    # The table of backends says who ran on what; of these settings, only changed ones are news.
    for name, field in BackendChoice.model_fields.items():
        if settings.get(name) == field.default:
            settings.pop(name, None)
    settings.pop("group", None)
    return {
        name: describe_setting(value) for name, value in settings.items() if value not in (None, [])
    }
