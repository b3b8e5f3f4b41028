"""For a process that is Floodwall's own, and not one that only imports it."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # as in malloc.h


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # torch's optimisers load it, and it lists as leaked whatever is not collected
        gc.freeze()


def collect_garbage_less_often() -> None:
    """Libraries make millions of lasting objects as they load, and searching those can take a third of a stage."""
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_collection)  # or they are all searched once more at the exit


def keep_freed_memory() -> None:
    """By default glibc hands each large array back to the kernel, and fetching it again takes a fifth of a run."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_TRIM_THRESHOLD, 256 << 20), (_MMAP_THRESHOLD, 32 << 20), (_TOP_PAD, 64 << 20)):
            ctypes.CDLL(None).mallopt(setting, value)


def without_linear_algebra() -> None:
    """Before NumPy is loaded, in a process that trains nothing. Loading BLAS twice takes a seventh of a small run."""
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or its threads spin on the other cores
        sys.modules["scipy.linalg.cython_blas"] = None  # type: ignore[assignment]  # Numba then does without it


def share_the_cores() -> None:
    """Before torch is loaded. OpenMP's idle threads otherwise spin, which on shared cores slows training tenfold."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("GOMP_SPINCOUNT", "500")  # with none at all, it is three times slower on idle ones
