"""Have the allocators keep freed memory for the next shard. Fresh pages from the kernel cost a tenth of a run."""

import ctypes
import gc
import os
import platform

# From glibc's malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8


def reuse_memory() -> None:
    """Set the allocators' options. Call this before Polars, NumPy and Arrow are imported."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000,narenas:1,oversize_threshold:0")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # shards have the cores
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    if platform.libc_ver()[0] == "glibc":
        for option, value in {_TRIM_THRESHOLD: 2**28, _TOP_PAD: 2**26, _MMAP_THRESHOLD: 2**25, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(option, value)
