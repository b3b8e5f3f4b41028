import subprocess
import sys

TRAINING = """
from floodwall.support.startup import collect_garbage_less_often
collect_garbage_less_often()
import torch
torch.optim.Adam([torch.zeros(1, requires_grad=True)])
"""


def test_a_process_that_has_trained_a_network_ends_quietly():
    done = subprocess.run([sys.executable, "-E", "-c", TRAINING], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
