"""The server: Flower's ServerApp, which sees sums and never a row."""

import qfraud  # noqa: F401  (turns off telemetry before any module here imports Flower)
