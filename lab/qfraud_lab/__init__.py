"""Work on one machine: sharding, simulation and baselines."""

import qfraud  # noqa: F401  (turns off telemetry before any module here imports Flower)
