"""A bad night. After each fault the champion serves, nothing half-written passes for whole, and a rerun finishes."""

import json
import os
import resource
import shutil
import signal
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest
from helpers import (
    BIN,
    ROOT,
    SHRUNKEN,
    as_cic,
    call,
    champion,
    copy_workspace,
    floodwall,
    floodwall_json,
    read,
    set_params,
    simulated,
)
from servers import is_locked, running, serving, stage_process, steady_load, wait_for

from floodwall.monitoring import log
from floodwall.pipeline.repro import prepare, stale_stages
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import CorruptBundleError
from floodwall.workspace.folder import Workspace

pytestmark = pytest.mark.xdist_group("faults")

ONE = {"records": as_cic(simulated()).head(1).to_dicts()}

# Promotes in a child that is killed at its first write or rename under the registry, then at its second, and so on.
KILLED_PROMOTIONS = """
import itertools, os, signal, sys
import floodwall, bentoml.models
from floodwall.runtime.registry import Registry
from floodwall.workspace.folder import Workspace

workspace = Workspace.find()
registry, reference = Registry.of(workspace), workspace.build / "gated/reference.parquet"
old = registry.champion()
new = old.changed(threshold=0.5)
for allowed in itertools.count():
    if not (pid := os.fork()):
        steps = itertools.count()
        def watch(event, arguments):
            touches = event.startswith(("open", "os.", "shutil.")) and "/registry" in str(arguments)
            if touches and next(steps) == allowed:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(watch)
        registry.store(new, reference)
        registry.promote(new.version)
        os._exit(0)
    status = os.waitpid(pid, 0)[1]
    current = registry.champion().version
    assert current in (old.version, new.version)
    assert (registry.folder(current) / "reference.parquet").read_bytes() == reference.read_bytes()
    if not status:
        break
print(allowed, current == new.version, registry.rollback().version == old.version)
"""


@pytest.fixture(scope="module")
def home(trained, tmp_path_factory):
    """One workspace and one service go through all the faults."""
    folder = copy_workspace(trained, tmp_path_factory.mktemp("faults") / "workspace")
    set_params(folder, serve={"workers": 1})
    floodwall(folder, "run")
    return folder


@pytest.fixture(scope="module")
def client(home):
    with serving(home, home.parent / "serve.log") as client:
        yield client


@pytest.fixture
def unharmed(home, client):
    """Around a fault: no request fails, and a rerun ends just where the first run did."""
    before = champion(home), read(home, "reports/metrics.json")
    with steady_load(client, ONE, pause=0.2) as answers:
        yield
        floodwall(home, "run")
        wait_for(lambda: answers and answers[-1][2] == before[0])
    assert {status for _, status, _ in answers} == {200}
    assert (champion(home), read(home, "reports/metrics.json")) == before
    left = [path for folder in ("build", "reports", "registry") for path in (home / folder).rglob(".*")]
    assert not [path for path in left if path.name == ".spill" or path.suffix == ".partial"]


def kill_during(home, stage, under_way):
    with psutil.Popen(
        [BIN / "dvc", "repro", "--force", "--single-item", stage], cwd=home, start_new_session=True
    ) as run:
        wait_for(lambda: under_way(run), pause=0.002)
        os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == -signal.SIGKILL
    assert stage in json.loads(call(home, "dvc", "status", "--json").stdout)


def test_sigkill_during_ingest(home, unharmed):
    kill_during(home, "ingest", lambda run: (home / "build/ingested/.spill").exists())
    assert not (home / "build/ingested/summary.json").exists()


def test_sigkill_during_training_with_the_lock_file_cut_off(home, unharmed):
    def fitting(run):
        with suppress(psutil.Error):
            return any("_hist_gradient" in part.path for one in run.children(True) for part in one.memory_maps())

    kill_during(home, "train@boosted", fitting)
    assert not (home / "build/models/boosted/model.onnx").exists()
    lock = (home / "dvc.lock").read_text()
    (home / "dvc.lock").write_text(lock[: lock.index("md5:", len(lock) // 2) + 2])
    prepare(Workspace(home))
    assert "train@boosted" in stale_stages(Workspace(home))


def test_sigkill_at_every_step_of_a_promotion(home, unharmed, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}  # each kill leaves BentoML's scratch folder behind
    kills, *ends = call(home, "python", "-c", KILLED_PROMOTIONS, env=env).stdout.split()
    assert int(kills) > 10 and ends == ["True", "True"]


def cramped(folder, *arguments, most=20_000):
    """What a command says when its writes fail as on a full disk, which takes root to make."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep a cut-off .pyc, for every later test
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (most, most))
    return floodwall(folder, *arguments, expect=1, env=env, preexec_fn=limit).stderr


def test_a_full_disk_during_init(tmp_path):
    assert "Make room" in cramped(tmp_path, "init", ".", most=2000)
    floodwall(tmp_path, "init", ".")
    assert (tmp_path / "dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()


def test_a_full_disk(home, unharmed):
    as_cic(simulated()).write_csv(source := home.parent / "in.csv")
    for name in ("out.csv", "out.parquet"):
        (out := home.parent / name).write_text("yesterday")
        said = cramped(home, "score", source, "-o", out)
        assert f"Cannot write {out}" in said and out.read_text() == "yesterday"
    assert "TMPDIR" in cramped(home, "detect", source)
    for stage in (["ingest"], ["hybrid"], ["report"]):
        assert "Make room" in cramped(home, "stage", *stage)
    assert not list(home.parent.glob(".*partial"))

    shutil.rmtree(home / "registry/models")
    assert "error: " in cramped(home, "stage", "promote")


def test_a_corrupt_bundle(home, unharmed):
    folder, rng = Registry.of(Workspace(home)).folder(champion(home)), np.random.default_rng(0)
    whole = Bundle.open(folder)
    for path in (folder / name for name in ("manifest.json", "record.onnx")):
        content = path.read_bytes()
        for _ in range(40):
            (damaged := bytearray(content))[rng.integers(len(content))] ^= 1
            path.write_bytes(damaged)
            with suppress(CorruptBundleError):
                assert Bundle.open(folder) == whole  # a float may have two spellings
        path.write_bytes(content)
    (folder / "record.onnx").write_bytes(b"")
    assert "is corrupt" in floodwall(home, "detect", "any.pcap", expect=2).stderr


def test_a_corrupt_traffic_log(home, unharmed, tmp_path, capsys):
    simulated().write_parquet(tmp_path / "records.parquet")
    traffic, rng = log.TrafficLog(tmp_path / "traffic", 1 << 20, {}), np.random.default_rng(0)
    traffic.offer(next(read_records(tmp_path / "records.parquet")))
    traffic.flush()
    (segment,), whole = (tmp_path / "traffic").iterdir(), log.latest(tmp_path / "traffic", 5000)
    content = segment.read_bytes()
    for _ in range(60):
        (damaged := bytearray(content))[rng.integers(len(content))] ^= 0x55
        segment.write_bytes(damaged)
        found = log.latest(tmp_path / "traffic", 5000)
        assert found.equals(whole) or (found.is_empty() and "is corrupt" in capsys.readouterr().err)

    (home / "traffic").mkdir(exist_ok=True)
    (home / "traffic/1-1.parquet").write_bytes(content)
    (home / "traffic/2-1.parquet").write_bytes(content[:5000])
    (home / "traffic/3 copy.parquet").write_bytes(b"rubbish")
    assert floodwall_json(home, "drift")["rows"] >= whole.height


def test_two_runs_at_once(home, unharmed):
    with psutil.Popen([BIN / "dvc", "repro", "--force", "--single-item", "victim"], cwd=home) as first:
        wait_for(lambda: is_locked(home))
        (stage := stage_process(first, "victim")).suspend()  # so that it cannot finish meanwhile
        try:
            assert "Another run" in floodwall(home, "run", expect=1).stderr
            assert (
                "Another run" in call(home, "dvc", "repro", "--force", "--single-item", "simulate", expect=255).stderr
            )
        finally:
            stage.resume()
    assert first.returncode == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_takes_its_stage_with_it(workspace, stop):
    set_params(workspace, generate={"steps": 10**7})
    with running(workspace, "floodwall", "run", log=workspace / "run.log", stop=stop) as run:
        stage_process(run, "generate")
    set_params(workspace, generate=SHRUNKEN["generate"])
    floodwall(workspace, "run")
