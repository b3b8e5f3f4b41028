"""Trying things out, with DVC's experiments and with challengers."""

import json

import polars as pl
from helpers import (
    LOOSE,
    as_cic,
    call,
    champion,
    floodwall,
    floodwall_json,
    git,
    read,
    set_params,
    simulated,
    snapshot,
    under_git,
)
from packets import traffic
from pcaps import pcap

from floodwall.monitoring.log import TrafficLog
from floodwall.pipeline import repro
from floodwall.sources.tables.reader import read_records
from floodwall.workspace.folder import Workspace


def test_experiments_are_compared_and_never_touch_the_registry(workspace):
    under_git(workspace)
    before, quick = snapshot(workspace / "registry"), ("-S", "controls.gan_seeds=0")
    call(workspace, "dvc", "exp", "run", "--temp", "--name", "fails", "-S", "gate.adaptive_recall=1", *quick)
    call(
        workspace,
        "dvc",
        "exp",
        "run",
        "--name",
        "keener",
        "-S",
        "threshold.target_fpr=0.008",
        "-S",
        "promote.tolerance.fpr=0.01",
        *quick,
    )
    assert snapshot(workspace / "registry") == before

    shown = pl.read_csv(call(workspace, "dvc", "exp", "show", "--csv").stdout.encode()).drop_nulls("Experiment")
    assert dict(shown.select("Experiment", "winner.passed").rows()) == {"fails": False, "keener": True}
    (changes,) = json.loads(call(workspace, "dvc", "metrics", "diff", "HEAD", "keener", "--json").stdout).values()
    assert changes["winner.threshold"]["new"] < changes["winner.threshold"]["old"]
    call(workspace, "dvc", "plots", "diff", "HEAD", "keener")
    assert all(name in (workspace / "dvc_plots/index.html").read_text() for name in ('"HEAD', '"keener'))

    # A plain run does not ship it, even after an edit of something else, until it has been committed.
    set_params(workspace, detect={"hold_seconds": 20})
    for refused in (floodwall(workspace, "run", expect=2), call(workspace, "dvc", "repro", expect=None)):
        assert refused.returncode and "threshold.target_fpr" in refused.stderr and "hold_seconds" not in refused.stderr
    assert snapshot(workspace / "registry") == before
    edited = (workspace / "params.yaml").read_bytes()
    git(workspace, "restore", "params.yaml")
    repro.prepare(Workspace(workspace))
    (workspace / "params.yaml").write_bytes(edited)

    tried = read(workspace, "reports/metrics.json")["winner"]["version"]
    git(workspace, "commit", "--all", "--message", "Keep the experiment")
    call(workspace, "dvc", "repro", "promote")
    assert champion(workspace) == tried


def test_a_challenger_is_kept_tried_compared_and_promoted(workspace):
    first = champion(workspace)
    weak = {"forest": {"trees": 2, "rows_a_tree": 300}}
    set_params(workspace, weak, gate=LOOSE, promote={"automatic": False})
    assert "kept as a candidate" in call(workspace, "dvc", "repro", "promote").stderr
    (challenger,) = (one["version"] for one in floodwall_json(workspace, "models")["models"] if one["candidate"])
    assert champion(workspace) == first

    as_cic(simulated(seed=9)).write_csv(workspace / "in.csv")
    ours, theirs = (
        pl.read_csv(floodwall(workspace, "score", "in.csv", *model).stdout.encode())["verdict"]
        for model in ((), ("--model", challenger))
    )
    found = floodwall_json(workspace, "compare", challenger, "in.csv", "-o", "differing.csv")
    assert pl.read_csv(workspace / "differing.csv")["row"].to_list() == (ours != theirs).arg_true().to_list() != []
    assert (found["disagreements"], found["challenger"]["flagged"]) == (
        (ours != theirs).sum(),
        (theirs == "attack").sum(),
    )

    assert "no traffic yet" in floodwall(workspace, "compare", challenger, expect=2).stderr
    as_cic(simulated(seed=9)).head(2000).write_csv(workspace / "served.csv")
    log = TrafficLog(workspace / "traffic", 1 << 20, {})
    log.offer(next(read_records(workspace / "served.csv")))
    log.flush()
    assert floodwall_json(workspace, "compare", challenger)["disagreements"] == (ours != theirs).head(2000).sum()

    (workspace / "flood.pcap").write_bytes(pcap(traffic((3000, 0, 0.2), seconds=0.2)))
    assert "SYN flood" in floodwall(workspace, "detect", "flood.pcap", "--model", challenger).stdout
    assert "No models" in floodwall(workspace, "promote", "../..", expect=2).stderr
    floodwall(workspace, "promote", challenger[:6])
    assert champion(workspace) == challenger
