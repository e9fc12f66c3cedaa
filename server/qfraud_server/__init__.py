"""The server: Flower's ServerApp, which sees sums and never a row."""

import qfraud.errors  # noqa: F401  (its package turns off telemetry before Flower is imported)
