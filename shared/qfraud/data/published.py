"""The layouts of well-known public files. Columns are named by their keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Published:
    marks: str  # a table with all these columns has this layout
    roles: Mapping[str, str] = field(default_factory=dict)
    leaks: str = ""  # left out of any table, since people drop other columns and keep these
    labels: Mapping[str, int | None] = field(default_factory=dict)  # if the marks are all it has
    lacking_header: tuple[str, ...] = ()


LAYOUTS = {
    "ULB": Published("time v28 amount", {"label": "class", "time": "time"}),
    "IEEE-CIS": Published(
        "transactionid transactiondt",
        {"label": "isfraud", "time": "transactiondt", "id": "transactionid"},
    ),
    "PaySim": Published(
        "nameorig namedest",
        {"label": "isfraud", "time": "step", "source": "nameorig", "target": "namedest"},
        # Its own alarm, and the balances, because it cancels its frauds.
        leaks="isflaggedfraud oldbalanceorg newbalanceorig oldbalancedest newbalancedest",
    ),
    "AMLSim accounts": Published(
        "nodeid init_balance", {"label": "isfraud", "id": "nodeid"}, leaks="fraudstep"
    ),
    "AMLSim transfers": Published(
        "sourcenodeid targetnodeid",
        {"source": "sourcenodeid", "target": "targetnodeid", "amount": "value", "time": "time"},
    ),
    "Elliptic features": Published(
        "txid time_step feature_165",
        {"label": "class", "id": "txid", "time": "time_step"},
        lacking_header=("txId", "time_step", *(f"feature_{n}" for n in range(1, 166))),
    ),
    "Elliptic classes": Published(
        "txid class", {"label": "class", "id": "txid"}, labels={"2": 0, "unknown": None}
    ),
    "Elliptic edges": Published("txid1 txid2", {"source": "txid1", "target": "txid2"}),
    "AMLworld": Published(
        "account account.1 amount_paid",
        {"label": "is_laundering", "time": "timestamp", "amount": "amount_paid"}
        | {"source": "account", "target": "account.1"}
        # An account's number is its own only within its bank.
        | {"source_bank": "from_bank", "target_bank": "to_bank"},
    ),
}
LEAKS = [column for layout in LAYOUTS.values() for column in layout.leaks.split()]
_UNKNOWN = Published("")


def published(columns: Collection[str]) -> Published:
    """The layout of a table with these columns, or one that says nothing."""
    known = (own for own in LAYOUTS.values() if all(c in columns for c in own.marks.split()))
    return next(known, _UNKNOWN)


def lacking_header(width: int) -> list[str] | None:
    headers = (layout.lacking_header for layout in LAYOUTS.values())
    return next((list(header) for header in headers if len(header) == width), None)
