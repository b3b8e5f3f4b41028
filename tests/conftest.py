import os
import sys

# Two test workers share two cores, and OpenMP's threads spin when they have to wait for one.
if "PYTEST_XDIST_WORKER" in os.environ or "-n" in sys.argv:
    os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from filelock import FileLock
from helpers import call, copy_workspace, new_workspace, real_data
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not real_data():
        pytest.skip("FLOODWALL_TEST_DATA does not name the folder of real flows and captures")
    return real_data()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A shrunken demo workspace after `dvc repro`, shared by all workers. Tests that change it use `workspace`."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "a demo workspace"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            call(new_workspace(folder), "dvc", "repro")
    return folder


@pytest.fixture
def workspace(trained, tmp_path):
    return copy_workspace(trained, tmp_path / "workspace")


def pytest_collection_modifyitems(items):
    """The longest go first, so that neither worker is left with one at the end."""
    longest = ("test_operations.py", "test_service.py", "test_experiments.py", "test_incidents.py", "test_pipeline.py")
    items.sort(key=lambda item: (*longest, item.path.name).index(item.path.name))
