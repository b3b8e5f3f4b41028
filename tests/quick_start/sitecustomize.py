"""On the path of each process that a test starts, since Prefect, DVC and the rest load a third quicker with it.

Floodwall's own processes set their own threshold.
"""

import atexit
import gc
import sys

gc.set_threshold(1_000_000)
atexit.register(lambda: "triton" in sys.modules or gc.freeze())  # as in floodwall.support.startup
