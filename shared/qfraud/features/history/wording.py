"""History features in an analyst's words."""

import math

from qfraud.data.durations import DAY, HOUR, span_in_words
from qfraud.data.entities import noun_for
from qfraud.data.schema import Schema
from qfraud.features.history.spec import Aggregate

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PLACES = ("merchant", "terminal")
_SPANS = {HOUR: "hour", DAY: "day", 7 * DAY: "week"}


class Wording:
    """What one aggregate is called, and what a value of it says."""

    def __init__(self, aggregate: Aggregate, schema: Schema) -> None:
        assert schema.timeline is not None
        self._aggregate, self._titles = aggregate, schema.titles_by_key()
        self._in_seconds, entities = schema.timeline.has_unit, schema.timeline.entities
        nouns = [noun_for(key) for key in entities]
        keys = [key for key in entities if key == aggregate.by]
        keys = keys or [key for key in entities if {*key} <= {*aggregate.by}]
        names = [
            noun if (noun := noun_for(key)) and nouns.count(noun) == 1 else self._title(key)
            for key in keys
        ] or [self._title(aggregate.by)]
        self._noun = names[0]
        self._where = " ".join(f"{'at' if n in _PLACES else 'of'} this {n}" for n in names)
        self._among = ", across all banks" * aggregate.shared
        window = aggregate.window
        if self._in_seconds:
            self._span = _SPANS.get(round(window)) or span_in_words(window)
            self._usual = f"{span_in_words(window).removesuffix('s').replace(' ', '-')} mean"
        else:
            self._span = "active step" if window == 1 else f"{window:g} active steps"
            self._usual = f"mean over its last {self._span}"

    def _title(self, key: tuple[str, ...]) -> str:
        return "+".join(self._titles.get(column, column) for column in key)

    @property
    def title(self) -> str:
        where, last = self._where, f"in the last {self._span}"
        unit = "seconds" if self._in_seconds else "steps"
        return {
            "count": f"transactions {where} {last}",
            "idle": f"{unit} since this {self._noun}'s last transaction",
            "amount_ratio": f"amount over this {self._noun}'s {self._usual}",
            "mean_ratio": f"this {self._noun}'s mean amount {last}, over its usual one",
            "peak_ratio": f"this {self._noun}'s larger amounts {last}, over its usual one",
            "earlier_ratio": f"amount over this {self._noun}'s mean before the last {self._span}",
            "fraud_age": f"mean {unit} since the frauds {where} became known",
            "amount_z": f"z-score of the amount for this {self._noun}",
            "frauds": f"frauds {where} {last}",
            "fraud_share": f"share of fraud {where} {last}",
            "since_fraud": f"{unit} since a fraud {where} became known",
            "clean_since_fraud": f"legitimate transactions {where} since its last fraud",
            "hour": "hour of the day",
            "weekday": "weekday, from Monday as 0",
            "age": f"days since {self._noun}",
        }[self._aggregate.measure] + self._among

    def sentence(self, value: float) -> str:
        noun, where, last = self._noun, self._where, f"in the last {self._span}"
        measure = self._aggregate.measure
        if math.isnan(value):
            return self._for_no_value()
        span = span_in_words(abs(value)) if self._in_seconds else _counted(value, "step")
        ratio, side = f"{value:.{1 if value >= 1 else 2}f}", "below" if value < 0 else "above"
        if measure == "weekday":
            return f"made on a {_WEEKDAYS[int(value)]}"
        return {
            "count": f"{_counted(value, 'transaction')} {where} {last}",
            "idle": f"{span} since this {noun}'s last transaction",
            "amount_ratio": f"amount is {ratio} times this {noun}'s {self._usual}",
            "mean_ratio": f"this {noun}'s mean amount {last} is {ratio} times its usual one",
            "peak_ratio": f"this {noun}'s larger amounts {last} are {ratio} times its usual one",
            "earlier_ratio": f"amount is {ratio} times this {noun}'s earlier mean",
            "fraud_age": f"the frauds {where} became known {span} ago on average",
            "amount_z": f"amount is {abs(value):.1f} deviations {side} this {noun}'s usual ones",
            "frauds": f"{_counted(value, 'fraud')} {where} {last}",
            "fraud_share": f"{value:.0%} of the labels {where} {last} were fraud",
            "since_fraud": f"a fraud {where} became known {span} ago",
            "clean_since_fraud": (
                f"{_counted(value, 'legitimate transaction')} {where} since its last fraud"
            ),
            "hour": f"made between {value:02.0f}:00 and {value + 1:02.0f}:00",
            "age": f"{noun} is {span_in_words(abs(value) * DAY)} {'ahead' if value < 0 else 'ago'}",
        }[measure] + self._among

    def _for_no_value(self) -> str:
        last = f"in the last {self._span}"
        match self._aggregate.measure:
            case "since_fraud" | "clean_since_fraud" | "fraud_age":
                return f"no fraud {self._where} {last}{self._among}"
            case "idle" | "peak_ratio":
                return f"no transaction {self._where} {last}"
            case "amount_ratio" | "mean_ratio" | "earlier_ratio" | "amount_z":
                return f"no usual amount is known for this {self._noun}"
            case "hour" | "weekday":
                return "the time is missing"
            case _:
                return f"the {self._noun} is missing"


def _counted(value: float, noun: str) -> str:
    return f"{value:,.0f} {noun}{'s' * (value != 1)}" if value else f"no {noun}"
