"""On the path of each process that a test starts, since Prefect, DVC and the rest load a third quicker with it."""

import gc

gc.set_threshold(50_000)
