"""A place for compiled kernels on a machine whose root file system is read-only."""

import os
from pathlib import Path

import qfraud


def ensure_kernel_cache(fallback: Path) -> None:
    """Call before numba is imported, which otherwise compiles anew at every start."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = [os.environ.get("NUMBA_CACHE_DIR"), Path(qfraud.__file__).parent, user_cache]
    if not any(_could_be_written(Path(place)) for place in places if place):
        os.environ["NUMBA_CACHE_DIR"] = str(fallback)


def _could_be_written(folder: Path) -> bool:
    existing = (path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    return os.access(next(existing), os.W_OK)
