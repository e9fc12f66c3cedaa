"""Which columns of a graph's tables are which, going by their names."""

from collections.abc import Sequence
from dataclasses import dataclass

from qfraud.core.errors import InputError
from qfraud.data.labels import find_label
from qfraud.data.names import column_key, find_column, listed
from qfraud.data.published import published
from qfraud.data.roles import (
    ACCOUNTS,
    AMOUNTS,
    ENDS,
    IDS,
    LABELS,
    TIMES,
    candidates,
    find_role,
)
from qfraud.data.schema import Entity, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.times import find_time

_ANY_ROLE = [*AMOUNTS, *TIMES, *LABELS, *ACCOUNTS, *ENDS["source"], *ENDS["target"]]


@dataclass(frozen=True)
class GraphColumns:
    ends: list[str]  # the sender's and the receiver's
    ends_banks: Sequence[str | None]  # in a layout whose account ids need them
    amount: str | None
    time: str | None
    account: str | None  # the id in the table of accounts
    scores_accounts: bool
    # The rest are of the scored table.
    id: str | None
    label: str | None
    account_time: str | None  # in a layout whose latest accounts make the fair test
    others: list[str]
    ignored: list[str]  # those that would have a role otherwise

    def schema(self) -> Schema:
        return Schema(
            entity="account" if self.scores_accounts else "transfer",
            **dict(zip(ENDS, self.ends, strict=True)),
            **{role: getattr(self, role) for role in ("label", "time", "amount")},
            id=self.account or self.id,
            ignore=tuple(self.ignored),
        )


def find_graph_columns(
    transfers: Source,
    accounts: Source | None,
    settings: ColumnSettings,
    entity: Entity | None,
    labelled: bool,
) -> GraphColumns:
    """Without an `entity`, accounts are scored, unless only the transfers have a label."""
    listing = [] if accounts is None else accounts.columns
    ignored = [find_column(t, [*transfers.columns, *listing], "ignored") for t in settings.ignore]
    moves = [column for column in transfers.columns if column not in ignored]
    listing = [column for column in listing if column not in ignored]
    ends = [_end(moves, getattr(settings, role), role) for role in ENDS]
    amount = find_role(moves, settings.amount, AMOUNTS, "amount")
    time = find_time(transfers, moves, settings.time)
    taken = [column for column in (*ends, amount, time) if column]
    if len(set(taken)) < len(taken):
        raise InputError("source, target, amount and time need a column each")
    spare = [column for column in moves if column not in taken]

    account = None if accounts is None else find_role(listing, settings.id, ACCOUNTS, "id")
    if accounts is not None and account is None:
        raise InputError(f"found no id column in {accounts.name}; name it with --id")
    if entity is None:
        on_transfers = accounts is None or (
            _has_label(transfers, spare, settings) and not _has_label(accounts, listing, settings)
        )
        entity = "transfer" if on_transfers else "account"
    if entity == "account" and accounts is None:
        raise InputError("the model scores accounts; name their table with --accounts")

    if scores_accounts := entity == "account":
        row_id, columns = account, [column for column in listing if column != account]
    else:
        row_id, columns = find_role(spare, None if account else settings.id, IDS, "id"), spare
    scored = accounts if accounts is not None and scores_accounts else transfers
    label = find_label(scored, columns, settings) if labelled else None
    account_time = published(listing).roles.get("time") if scores_accounts else None
    published_roles = published(transfers.columns).roles.values()
    return GraphColumns(
        ends=ends,
        ends_banks=_banks_of(ends, transfers) if accounts is None else (None, None),
        amount=amount,
        time=time,
        account=account,
        scores_accounts=scores_accounts,
        id=row_id,
        label=label,
        account_time=account_time if account_time in listing else None,
        others=[column for column in columns if column not in (label, row_id)],
        ignored=[c for c in ignored if candidates([c], _ANY_ROLE, "") or c in published_roles],
    )


def _end(columns: list[str], title: str | None, role: str) -> str:
    if (column := find_role(columns, title, ENDS[role], role)) is None:
        raise InputError(
            f"found no {role} account column among {listed(columns)}; name it with --{role}"
        )
    return column


def _banks_of(ends: list[str], transfers: Source) -> Sequence[str | None]:
    known = published(transfers.columns).roles
    banks = [known.get(f"{role}_bank") for role in ENDS]
    usual = ends == [known.get(role) for role in ENDS]
    return banks if usual and {*banks} <= {*transfers.columns} else (None, None)


def _has_label(table: Source, columns: list[str], settings: ColumnSettings) -> bool:
    if settings.label is None:
        return find_label(table, columns, settings) is not None
    return column_key(settings.label) in columns
