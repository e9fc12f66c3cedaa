"""What a bank has spent of its privacy budget. A release is entered before it leaves."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from qfraud.core.failures import BudgetError, LimitError
from qfraud.privacy.accounting import Release, epsilon_of
from qfraud.privacy.settings import DEFAULT_DELTA
from qfraud.statistics.queries import Split


class Budget(NamedTuple):
    """Other settings may put a row in another split, so they have an account of their own."""

    epsilon: float
    delta: float
    settings: str  # the run's, as JSON


class Charge(BaseModel):
    part: Split
    noise: float
    sampling_rate: float
    count: int


class Account(BaseModel):
    """Of one run. A row is in one split only, so each split has the whole budget."""

    epsilon: float
    delta: float
    spent: float = 0.0
    entries: list[Charge] = Field(default_factory=list)

    def releases(self) -> defaultdict[Split, Counter[Release]]:
        by_split = defaultdict[Split, Counter[Release]](Counter)
        for entry in self.entries:
            by_split[entry.part][Release(entry.noise, entry.sampling_rate)] += entry.count
        return by_split


class LedgerFile(BaseModel):
    format_version: Literal[1] = 1
    accounts: dict[str, Account] = Field(default_factory=dict)
    # So that a request which comes again gets the same noise, and costs nothing.
    last_request: str = ""
    last_answer: list[float] = Field(default_factory=list)


class PrivacyLedger:
    def __init__(
        self, book: LedgerFile | None = None, keep: Callable[[LedgerFile], None] = lambda book: None
    ) -> None:
        self._book, self._keep = book or LedgerFile(), keep
        self._run, self._key = "", ""

    def join(self, run: str, budget: Budget | None, max_epsilon: float | None) -> None:
        """`max_epsilon` is for all runs together, at a δ that is not the server's to choose."""
        self._run = run
        account = budget and self._account(budget)
        if max_epsilon is None:
            return
        if account is None:
            raise LimitError("the server's run has no --epsilon, and --max-epsilon demands one")
        if account.delta > DEFAULT_DELTA:
            raise LimitError(f"the server's --delta is over the {DEFAULT_DELTA:g} of --max-epsilon")
        others = (other for other in self._book.accounts.values() if other is not account)
        earlier = epsilon_of((other.releases().values() for other in others), DEFAULT_DELTA)
        if earlier + account.epsilon > max_epsilon:
            raise LimitError(
                f"the server asks for ε = {account.epsilon:g}, other runs have spent "
                f"{earlier:.3g}, and --max-epsilon is {max_epsilon:g}"
            )

    @property
    def spent(self) -> float | None:
        """In the latest run that had a budget."""
        return self._book.accounts[self._key].spent if self._key else None

    def answer_to(self, request: str) -> list[float] | None:
        return self._book.last_answer if self._book.last_request == self._run + request else None

    def charge(
        self,
        budget: Budget,
        splits: Collection[Split],
        release: Release,
        count: int = 1,
        *,
        request: str = "",
        answer: list[float] | None = None,
    ) -> None:
        account = self._account(budget)
        releases = account.releases()
        for part in splits:
            releases[part][release] += count
        spent = max(epsilon_of([[counts]], account.delta) for counts in releases.values())
        if spent > account.epsilon:
            raise BudgetError(f"the request would take ε to {spent:.4g} of {account.epsilon:g}")
        account.spent = spent
        account.entries = [
            Charge(part=part, count=times, **one._asdict())
            for part, counts in releases.items()
            for one, times in counts.items()
        ]
        self._book.last_request, self._book.last_answer = self._run + request, answer or []
        self._keep(self._book)

    def _account(self, budget: Budget) -> Account:
        self._key = f"{self._run} {hashlib.sha256(budget.settings.encode()).hexdigest()[:16]}"
        fresh = Account(epsilon=budget.epsilon, delta=budget.delta)
        return self._book.accounts.setdefault(self._key, fresh)
