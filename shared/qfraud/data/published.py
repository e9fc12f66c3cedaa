"""The layouts of well-known public files. Columns are named by their keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Published:
    """How to recognise a public data set, and the roles of its columns."""

    marks: str  # a table with all these columns has this layout
    roles: Mapping[str, str] = field(default_factory=dict)
    leaks: str = ""  # target leakage; dropped from any table, even one that lacks the marks
    personal: str = ""  # a customer's name and address, which a model must not learn
    card: str = ""  # the columns that name a card together
    labels: Mapping[str, int | None] = field(default_factory=dict)  # for a table of only the marks
    step_seconds: float | None = None  # of a time that counts from an unknown start
    lacking_header: tuple[str, ...] = ()


LAYOUTS = {
    "ULB": Published("time v28 amount", {"label": "class", "time": "time"}),
    "IEEE-CIS": Published(
        "transactionid transactiondt",
        {"label": "isfraud", "time": "transactiondt", "id": "transactionid"},
        step_seconds=1,
    ),
    "PaySim": Published(
        "nameorig namedest",
        {"label": "isfraud", "time": "step", "source": "nameorig", "target": "namedest"},
        # The simulator's alarm, and the balances, which show that it cancels its frauds.
        leaks="isflaggedfraud oldbalanceorg newbalanceorig oldbalancedest newbalancedest",
        step_seconds=3600,
    ),
    "AMLSim accounts": Published(
        "nodeid init_balance", {"label": "isfraud", "id": "nodeid"}, leaks="fraudstep"
    ),
    "AMLSim transfers": Published(
        "sourcenodeid targetnodeid",
        {"source": "sourcenodeid", "target": "targetnodeid", "amount": "value", "time": "time"},
    ),
    "AMLSim output": Published(
        "orig_acct bene_acct tran_timestamp",
        {"label": "is_sar", "time": "tran_timestamp", "id": "tran_id", "amount": "base_amt"}
        | {"source": "orig_acct", "target": "bene_acct"},
    ),
    "Handbook": Published("tx_datetime terminal_id", leaks="tx_fraud_scenario"),
    "TabFormer": Published(
        "user card use_chip merchant_name", personal="user card", card="user card"
    ),
    "Sparkov": Published(
        "trans_date_trans_time cc_num merch_lat",
        {"label": "is_fraud", "time": "trans_date_trans_time", "id": "trans_num"},
        personal="first last street",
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
        # An account number is unique only within its bank.
        | {"source_bank": "from_bank", "target_bank": "to_bank"},
    ),
}
LEAKS = [column for layout in LAYOUTS.values() for column in layout.leaks.split()]
_UNKNOWN = Published("")


def published(columns: Collection[str]) -> Published:
    """The known layout of a table with these columns, or an empty one."""
    known = (layout for layout in LAYOUTS.values() if set(layout.marks.split()) <= set(columns))
    return next(known, _UNKNOWN)


def lacking_header(width: int) -> list[str] | None:
    headers = (layout.lacking_header for layout in LAYOUTS.values())
    return next((list(header) for header in headers if len(header) == width), None)
