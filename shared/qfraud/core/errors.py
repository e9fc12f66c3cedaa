"""The errors that users see. Each carries the exit code of the command that met it."""


class QFraudError(Exception):
    """A run could not go on, and the message says why."""

    exit_code = 1


class InputError(QFraudError, ValueError):
    """A file, a setting or an argument is wrong, and the user can mend it."""

    exit_code = 2


class DriftError(InputError):
    """The rows to be scored are far from those that the model learned from."""


class HistoryError(InputError):
    """The model needs the past of the rows to be scored, and its history lacks it."""
