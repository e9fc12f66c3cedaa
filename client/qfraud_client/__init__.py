"""A bank's client: Flower's ClientApp around the bank's own rows."""

import qfraud  # noqa: F401  (turns off telemetry before any module here imports Flower)
