"""For a process that is Floodwall's own, and not one that only imports it."""

import atexit
import gc


def collect_garbage_less_often() -> None:
    """Libraries make millions of lasting objects as they load, and searching those can take a third of a stage."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or they are all searched once more at the exit
