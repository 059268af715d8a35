"""Run one piece of work on several threads at once."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 64
CHUNK_WORK = 2**18  # About a quarter of a millisecond: less is not worth a thread.


def together(work: Callable[[], None], threads: int) -> None:
    """Call `work` on this thread and on `threads - 1` others, and wait for all of them."""
    if threads <= 1:
        work()
        return
    cores = _other_cores()

    def elsewhere() -> None:
        if sys.platform == "linux" and cores:
            os.sched_setaffinity(0, cores)
        work()

    others = [_pool(os.getpid()).submit(elsewhere) for _ in range(threads - 1)]
    work()
    for other in others:
        other.result()


def _other_cores() -> set[int]:
    """Linux tends to wake a thread on its caller's core, where a short job gains nothing."""
    return os.sched_getaffinity(0) - {_libc().sched_getcpu()} if sys.platform == "linux" else set()


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@functools.lru_cache(maxsize=1)
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked child must not wait for its parent's."""
    return ThreadPoolExecutor(MOST_THREADS, f"qgt-{process}")
