"""`python -m experiments NAME` runs one stage of experiments/dvc.yaml."""

import importlib
import sys

from floodwall.support.errors import InputError
from floodwall.support.startup import collect_garbage_less_often, share_the_cores
from floodwall.workspace.folder import Workspace

collect_garbage_less_often()
share_the_cores()
try:
    from experiments.lab import Lab  # which loads torch

    importlib.import_module(f"experiments.{sys.argv[1]}").run(Lab(Workspace.find().root))
except InputError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
