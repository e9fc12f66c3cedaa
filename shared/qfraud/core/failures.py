"""What can go wrong with a request at a bank, and the code that the server gets for it."""

from enum import IntEnum

from qfraud.core.errors import InputError, QFraudError


class Failure(IntEnum):
    """All that the server learns of a bank's error, whose text may quote a cell."""

    INTERNAL = 100
    BAD_DATA = 101
    COLUMNS_DIFFER = 102
    OVER_LIMIT = 103
    BAD_NUMBERS = 104
    STORAGE = 105
    UNREADABLE = 106
    IN_THE_CLEAR = 107
    BAD_GROUP = 108
    BUDGET_SPENT = 109
    NO_MODEL = 110
    NOT_SHARED = 111
    FAILED_CHECK = 120


class ColumnsError(InputError):
    """The bank lacks columns that the others have."""


class CheckError(InputError):
    """The bank's labels, units or empty columns look like a mistake."""

    @classmethod
    def of(cls, whose: str, problems: list[str]) -> "CheckError":
        return cls(
            f"{whose} fails its check: {'; '.join(problems)}. Mend the data, or add "
            "--allow-different if it really is like that"
        )


class NoModelError(InputError):
    """No installed package has the model."""


class LimitError(InputError):
    """The request is more than the bank has agreed to do."""


class ClearError(InputError):
    """The server asks for numbers without masks, and the bank has not agreed to that."""


class SharingError(InputError):
    """The server asks for signals about a column, and the bank has not agreed to that."""


class GroupError(QFraudError):
    """A step of secure aggregation would hide the bank's numbers less well than it demands."""


class BudgetError(QFraudError):
    """An answer would overspend the budget of differential privacy."""


class NumbersError(QFraudError):
    """An update or an answer is not finite, or out of range."""


class StorageError(QFraudError):
    """What has to outlive the process could not be written."""


class UnreadableError(QFraudError):
    """A message does not have the form that the protocol gives it."""


# The first that fits counts.
_FAILURES: dict[Failure, tuple[type[Exception], str]] = {
    Failure.COLUMNS_DIFFER: (ColumnsError, "its columns differ from the others'"),
    Failure.OVER_LIMIT: (LimitError, "the request is over a limit of its own"),
    Failure.BAD_NUMBERS: (NumbersError, "its numbers were not finite, or out of range"),
    Failure.STORAGE: (StorageError, "it cannot write to its disk"),
    Failure.UNREADABLE: (UnreadableError, "it cannot read the request"),
    Failure.IN_THE_CLEAR: (ClearError, "it answers only under masks; see its --allow-clear"),
    Failure.NOT_SHARED: (SharingError, "it does not share that column; see its --allow-shared"),
    Failure.BAD_GROUP: (GroupError, "it refuses this group; see its --min-group, and its log"),
    Failure.BUDGET_SPENT: (BudgetError, "its privacy budget is spent"),
    Failure.NO_MODEL: (NoModelError, "it has not installed the model"),
    Failure.FAILED_CHECK: (CheckError, "its data failed its own check, and its log says why"),
    Failure.BAD_DATA: (InputError, "its data or settings are at fault"),
    Failure.INTERNAL: (Exception, "it met an error"),
}


def failure_of(error: Exception) -> Failure:
    return next(code for code, (kind, _) in _FAILURES.items() if isinstance(error, kind))


def explain_failure(code: int) -> str:
    words = _FAILURES[Failure(code)][1] if code in _FAILURES else "Flower reports an error"
    return f"{words} (code {code})"
