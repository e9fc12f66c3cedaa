"""Which of a table's columns name cards, merchants and the like, going by their names."""

import re
from collections.abc import Collection, Sequence

from qfraud.core.errors import InputError
from qfraud.data.names import column_key, find_column
from qfraud.data.published import published
from qfraud.data.roles import candidates
from qfraud.data.schema import MAX_ENTITIES, Key, Timeline

_ID = "(id|no|num|number|hash|token|key)"
_OF_A_PARTY = f"((account|acct){_ID}?|{_ID})"
# For each noun: names that are surely ids, and names that could be a category's. Holders first.
_NOUNS = {
    "card": (f"(credit|debit)?(card|cc|pan){_ID}|pan", "card"),
    "account": (
        f"(account|acct){_ID}|(sender|payer|source|src|from|orig|origin){_OF_A_PARTY}|nameorig",
        "account|sender|payer",
    ),
    "customer": (f"(customer|cust|client|user|cardholder){_ID}", "customer|client|user|cardholder"),
    "merchant": (f"(merchant|merch|store|shop){_ID}", "merchant(name)?"),
    "terminal": (f"(terminal|pos|atm){_ID}", "terminal"),
    "payee": (
        f"(payee|receiver|recipient|bene(ficiary)?|counterparty|target|dst|dest(ination)?|to)"
        f"{_OF_A_PARTY}|namedest",
        "(payee|receiver|recipient|beneficiary|counterparty)(name)?",
    ),
    "device": (f"device({_ID}|fingerprint)", "device"),
}
_HOLDERS = ("card", "account", "customer")
_PUBLISHED_ROLES = {"account": "source", "payee": "target"}


def found_entities(columns: Sequence[str]) -> list[Key]:
    """At most one for each noun."""
    layout, keys = published(columns), list[Key]()
    for noun, patterns in _NOUNS.items():
        role = _PUBLISHED_ROLES.get(noun, noun)
        if noun == "card" and layout.card:
            keys.append(tuple(layout.card.split()))
        elif found := candidates(columns, list(patterns), role):
            bank = layout.roles.get(f"{role}_bank")
            keys.append((bank, found[0]) if bank in columns and bank else (found[0],))
    return keys


def named_entities(titles: Collection[str], columns: Sequence[str]) -> list[Key]:
    def key(title: str) -> Key:
        parts = [title] if column_key(title) in columns else title.split("+")
        if len(parts) > 4:
            raise InputError(f"the entity {title!r} has {len(parts)} columns; the limit is 4")
        return tuple(dict.fromkeys(find_column(part, columns, "entity") for part in parts))

    return [key(title) for title in titles]


def holders_first(keys: Collection[Key]) -> tuple[Key, ...]:
    """Each once. One whose name says nothing counts as a holder, after those whose names do."""
    if len(distinct := dict.fromkeys(keys)) > MAX_ENTITIES:
        raise InputError(f"there are {len(distinct)} entities; the limit is {MAX_ENTITIES}")
    return tuple(sorted(distinct, key=lambda key: noun_for(key) not in (*_HOLDERS, None)))


def holder_of(timeline: Timeline) -> str | None:
    """The column whose rows are all at one bank. A merchant's are not."""
    first = timeline.entities[0]
    return first[0] if noun_for(first) in (*_HOLDERS, None) else None


def refuse_to_share_customers(columns: Collection[str]) -> None:
    for column in columns:
        if (noun := noun_for((column,))) in _HOLDERS:
            raise InputError(
                f"{column!r} names a bank's own {noun}s, whose ids the other banks would learn; "
                "share a column of merchants, terminals or payees"
            )


def noun_for(key: Key) -> str | None:
    """Such as "card" for card_id."""
    nouns = (
        noun
        for noun, patterns in _NOUNS.items()
        if re.fullmatch("|".join(patterns), key[-1].replace("_", ""))
    )
    return next(nouns, None)


def could_be_a_category(key: Key) -> bool:
    """As `device` may hold "mobile" and "desktop"."""
    plain = key[0].replace("_", "")
    return len(key) == 1 and any(re.fullmatch(loose, plain) for _, loose in _NOUNS.values())
