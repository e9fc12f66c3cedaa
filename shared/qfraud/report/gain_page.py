"""gain.html, which a bank keeps, and the section on all banks in a simulation's report."""

from collections.abc import Iterator, Mapping
from typing import Any

from qfraud.metrics.bootstrap import FEWEST_FRAUDS, RESAMPLES
from qfraud.model_api.spec import model_spec
from qfraud.report import style
from qfraud.report.document import Block, Section, Table, Tiles, html_page
from qfraud.report.gain_labels import (
    NO_INTERVAL,
    RIVAL_NAMES,
    Gain,
    Gains,
    describe_interval,
    gain_notes,
    gain_table,
    gain_tallies,
    measured,
    signed,
)
from qfraud.report.labels import counted, rounded
from qfraud.report.style import Figure, Trace

_COLOURS = {"better": style.BLUE, "cannot tell": style.GREY, "worse": style.ORANGE}
_MOST_DRAWN = 60  # banks, beyond which the table has to do


def gain_page(gain: Gain) -> bytes:
    lead = (
        f"{model_spec(gain['model']).title}, {gain['preset']} preset, on this bank's "
        f"{counted(gain['rows'], 'test row')}, {gain['frauds']:,} of them fraud. "
        "This report was made at the bank, and is sent nowhere."
    )
    return html_page(f"What {gain['bank']} gains", list(_sections(gain)), lead)


def _sections(gain: Gain) -> Iterator[Section]:
    gains = {gain["bank"]: gain}
    if gain["why_not"]:
        yield Section("", gain_notes(gains))
        return
    rivals = {
        name.capitalize(): gain["rivals"][key]
        for key, name in RIVAL_NAMES.items()
        if measured(gains, key)
    }
    models = {"Federated": gain, **rivals}
    tiles = [(name, rounded(model["average_precision"]), "") for name, model in models.items()]
    yield Section("Average precision", [Tiles(tiles), *gain_tallies(gains), *gain_notes(gains)])
    if rivals:
        rows = [
            (name, signed(rival["difference"]), describe_interval(rival), rival["verdict"])
            for name, rival in rivals.items()
        ]
        table = Table(("Over", "Gain", "95% interval", "Verdict"), rows)
        yield Section("The federated model's gain", [table, _chart("", rivals)])
        alone = gain["alone"]
        trained = (
            f"The models alone had this bank's other {counted(alone['rows'], 'row')}, with "
            f"{counted(alone['frauds'], 'known fraud')}, and nothing from other banks. Boosting is "
            "classical gradient boosting."
        )
        yield Section("Method", [trained, _method(gains)])


def gains_section(gains: Gains) -> Section:
    header, *rows = gain_table(gains)
    blocks: list[Block] = [*gain_tallies(gains)]
    for key, name in RIVAL_NAMES.items():
        if 0 < len(rivals := measured(gains, key)) <= _MOST_DRAWN:
            blocks.append(_chart(f"Over {name}", rivals))
    if rows:
        about = (
            "Average precision on each bank's test rows. Alone is the same model, and Boosting is "
            "classical gradient boosting, each trained on that bank's rows only."
        )
        blocks += [Table(header, rows), f"{about} {_method(gains)}"]
    return Section("What each bank gains", [*blocks, *gain_notes(gains)])


def _method(gains: Gains) -> str:
    first = next(iter(gains.values()))
    text = (
        f"An interval comes from {RESAMPLES:,} bootstrap resamples of the test rows, the same for "
        f"both models, and needs {FEWEST_FRAUDS} frauds. "
    )
    if first["groups"] is not None:
        text += "Rows that belong together, such as one card's, are drawn together and count once. "
    if rate := first["weighted_to_fraud_rate"]:
        text += f"Rows are weighted to a fraud rate of {rate:.3%}. "
    return text + "The interval shows the luck of the test rows, not that of the training."


def _chart(title: str, rivals: Mapping[str, Mapping[str, Any]]) -> Figure:
    """A line for each of `rivals`: a dot at the gain, and a bar over its interval."""
    traces: list[Trace] = []
    for verdict, colour in (_COLOURS | {NO_INTERVAL: style.GREY}).items():
        dots, places, levels = [], [], []
        ends: list[Any] = []  # with None for a gap in the line
        for place, rival in enumerate(rivals.values()):
            if verdict == (rival["verdict"] if rival["interval"] else NO_INTERVAL):
                dots.append(rival["difference"])
                places.append(place)
                # Drawn as lines, since an interval need not hold its estimate as error bars do.
                ends += [*(rival["interval"] or (None, None)), None]
                levels += [place] * 3
        if dots:
            bars = style.line(ends, levels, "", colour) | {"showlegend": False}
            symbol = "circle-open" if verdict == NO_INTERVAL else "circle"
            marks = style.points(dots, places, verdict.capitalize(), colour, symbol=symbol)
            both = {"legendgroup": verdict, "hovertemplate": "%{x:+.3f}<extra></extra>"}
            traces += [bars | both, marks | both]
    names = {
        "tickvals": list(range(len(rivals))),
        "ticktext": [*map(style.literal, rivals)],
        "range": [len(rivals) - 0.5, -0.5],
    }
    drawn = [0, *(x for trace in traces for x in trace["x"] if x is not None)]
    margin = 0.01 + 0.05 * (max(drawn) - min(drawn))
    span = {"range": [min(drawn) - margin, max(drawn) + margin]}
    layout = {"yaxis": names, "xaxis": span, "height": 130 + 22 * len(rivals)}
    chart = style.figure(title, "Gain in average precision", "", traces, **layout)
    return style.marked(chart, "no gain", x=0)
