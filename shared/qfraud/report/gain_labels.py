"""What banks gain from a run, in words and cells, for the console and the pages alike."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qfraud.report.labels import counted, rounded

Gain = Mapping[str, Any]  # of one bank, as in gain.json
Gains = Mapping[str, Gain]  # by the bank's name

RIVAL_NAMES = {"same_model": "the same model alone", "boosting": "boosting alone"}
NO_INTERVAL = "too few frauds"
_GAIN = "Gain (95% interval)"
_VERDICTS = {
    "better": "The federated model is better than {rival}",
    "worse": "The federated model is worse than {rival}",
    "cannot tell": "These test rows cannot tell the federated model from {rival}",
}
_MOST_NAMED = 3


def signed(difference: float) -> str:
    return f"{difference:+.3f}" if difference else "0"


def describe_interval(rival: Mapping[str, Any]) -> str:
    return " to ".join(map(signed, rival["interval"])) if rival["interval"] else NO_INTERVAL


def measured(gains: Gains, key: str) -> dict[str, Mapping[str, Any]]:
    """One rival's metrics, at the banks that have them."""
    rivals = {bank: gain["rivals"].get(key) for bank, gain in gains.items()}
    return {bank: rival for bank, rival in rivals.items() if rival and not rival["why_not"]}


def gain_table(gains: Gains) -> list[list[str]]:
    """The header, and a row for each bank that has a fraud to test on."""
    rows = [["Bank", "Frauds", "Federated", "Alone", _GAIN, "Boosting", _GAIN]]
    for bank, gain in gains.items():
        if not gain["why_not"]:
            cells = (cell for key in RIVAL_NAMES for cell in _cells(gain["rivals"][key]))
            rows.append([bank, f"{gain['frauds']:,}", rounded(gain["average_precision"]), *cells])
    return rows


def _cells(rival: Mapping[str, Any]) -> tuple[str, str]:
    if rival["why_not"]:
        return "-", "-"
    gain = f"{signed(rival['difference'])} ({describe_interval(rival)})"
    return rounded(rival["average_precision"]), gain


def gain_notes(gains: Gains) -> list[str]:
    """Why figures are missing or may mislead. Banks with the same reason share a line."""
    banks_with = defaultdict(list)
    for bank, gain in gains.items():
        for note in _notes(gain):
            banks_with[note].append(bank)
    return [
        note if len(banks) == len(gains) else f"{_listed(banks)}: {note}"
        for note, banks in banks_with.items()
    ]


def _notes(gain: Gain) -> Iterator[str]:
    if gain["why_not"]:
        yield gain["why_not"]
        return
    for key, name in RIVAL_NAMES.items():
        if why_not := gain["rivals"][key]["why_not"]:
            yield f"There is no figure for {name}. {why_not}"
    if gain["alone"]["rows_used"] < gain["alone"]["rows"]:
        yield "To save time the rivals learned from a sample. With all rows they may do better."
    if gain["epsilon"]:
        yield "Only the federated model has privacy noise: a model that stays at a bank needs none."


def _listed(banks: list[str]) -> str:
    more = len(banks) - _MOST_NAMED
    return ", ".join(banks[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def gain_tallies(gains: Gains) -> Iterator[str]:
    """A closing sentence for each rival."""
    for key, name in RIVAL_NAMES.items():
        if not (rivals := list(measured(gains, key).values())):
            continue
        verdicts = [rival["verdict"] for rival in rivals]
        if len(gains) == 1:
            yield _VERDICTS[verdicts[0]].format(rival=name) + "."
            continue
        better, worse = verdicts.count("better"), verdicts.count("worse")
        # A gain that the table shows as 0 is none, unless its interval vouches for it.
        ahead = sum(round(r["difference"], 3) > 0 or r["verdict"] == "better" for r in rivals)
        banks = counted(len(rivals), "bank")
        line = f"The federated model is ahead of {name} at {ahead} of {banks}"
        if better:
            line += f"; at {better} the interval excludes 0"
        elif ahead:
            line += "; each lead may be chance"
        yield line + f". At {worse} it is behind, with an interval below 0" * (worse > 0) + "."
