"""The server: Flower's ServerApp, which sees sums and never a row."""

import qfraud.core.errors  # noqa: F401  (turns off telemetry before Flower is imported)
