"""Several of a site's banks in one process, each a whole node with its own key and connection.

python -m benchmarks.deployment.many_nodes SERVER KIT DATA TEST OUT [KIT DATA TEST OUT ...]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

import qfraud_client.bank  # noqa: F401  (loads BLAS before its threads are limited)
from qfraud_client.settings import ClientSettings
from qfraud_client.take_part import take_part


def main(server: str, *paths: str) -> None:
    settings = ClientSettings(server=server)
    banks = [list(map(Path, paths[start : start + 4])) for start in range(0, len(paths), 4)]
    with threadpool_limits(1), ThreadPoolExecutor(len(banks)) as pool:
        runs = [
            pool.submit(take_part, [data], [test], kit, out, settings)
            for kit, data, test, out in banks
        ]
        for run in runs:
            run.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
