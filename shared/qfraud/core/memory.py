"""Giving freed memory back, where a large table would otherwise count twice."""

import gc

import pyarrow as pa


def release_memory() -> None:
    """Allocators keep what was freed for its own thread. Arrow can ask both kinds to let go."""
    gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()
