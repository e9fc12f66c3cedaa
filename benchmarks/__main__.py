"""python -m benchmarks NAME [CASE...] [--json]: the project beside its peers, in one run."""

import argparse
import json
import os
from importlib import import_module
from inspect import signature
from pathlib import Path

NOT_BENCHMARKS = {
    "__init__",
    "__main__",
    "commands",
    "leak_estimates",
    "make_sample",
    "measure",
    "oversized_files",
    "paysim_like",
    "sharing_banks",
    "tables",
}


def main() -> None:
    names = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - NOT_BENCHMARKS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=names)
    parser.add_argument("cases", nargs="*", help="for some benchmarks: these cases only")
    parser.add_argument(
        "--json", action="store_true", help="print {case: result}; a speed is peer time / our time"
    )
    given = parser.parse_args()
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    # Each module's `run` reports details on standard error, and returns a number for each case.
    run = import_module(f"benchmarks.{given.name}").run
    if given.cases and not signature(run).parameters:
        parser.error(f"{given.name} takes no cases")
    results = run(given.cases) if given.cases else run()
    if given.json:
        print(json.dumps(results))
    else:
        for case, result in results.items():
            print(f"{case:44}{result:12.4g}")


if __name__ == "__main__":
    main()
