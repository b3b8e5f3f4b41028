"""`python -m benchmarks NAME...` runs those benchmarks, and writes reports/bench-NAME.md for each."""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks.rig import rig
from experiments.lab import markdown
from floodwall.support.errors import InputError, RunError
from floodwall.support.files import write_text
from floodwall.support.progress import say

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="+", choices=["ratios", "commands", "scale", "baselines", "day", "soak"])
parser.add_argument("--data", type=Path, help="flow files to train the champion on; by default, simulated ones")
parser.add_argument("--only", default="", help="of the ratios, only those whose function's name has this in it")
parser.add_argument("--size", type=float, default=1, help="a share of each input's size, for a trial")
given = parser.parse_args()

try:
    with rig(given.data, given.size, given.only) as ready:
        for name in given.names:
            report = markdown(importlib.import_module(f"benchmarks.{name}").run(ready)) + f"\n{ready.conditions}\n"
            write_text(Path("reports", f"bench-{name}.md"), report)
            print(report, flush=True)
except (InputError, RunError) as error:
    say(f"error: {error}")
    sys.exit(2)
sys.exit(f"Missed: {'; '.join(ready.missed)}" if ready.missed else 0)
