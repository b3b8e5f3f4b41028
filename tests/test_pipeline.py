"""The whole pipeline through real DVC, and the commands around it."""

import re
import shutil

import polars as pl
import pytest
from helpers import as_cic, call, champion, floodwall, floodwall_json, new_workspace, read, set_params, simulated

from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.workspace.folder import Workspace

LOOSE = dict.fromkeys(("recall", "adv5_recall", "adv9_recall", "adaptive_recall", "family_recall"), 0)


def stages_run(done):
    return re.findall(r"Running stage '(.+)'", done.stdout + done.stderr)


def test_the_run_ends_with_a_marked_champion_and_its_lineage(trained):
    metrics, listed = read(trained, "reports/metrics.json"), floodwall_json(trained, "models")
    best = metrics["champion"]
    assert best["simulated"] and best["version"] == listed["champion"]
    assert best["adv9_recall"] == min(best["adv9_real"], best["adv9_generated"]) > metrics["baseline"]["adv9_recall"]
    assert best["adaptive_recall"] > metrics["baseline"]["adaptive_recall"]
    (model,) = listed["models"]
    assert model["data_hash"] == read(trained, "build/ingested/summary.json")["hash"]
    assert (model["metrics"]["recall"], model["params"]["generate"]["rows"]) == (best["recall"], 500)
    assert {path.suffix for path in (trained / "registry/models").rglob("*.*")} == {
        ".json",
        ".onnx",
        ".parquet",
        ".yaml",
    }

    page = (trained / "reports/index.html").read_text()
    assert "The demo passes" in page and "Simulated data" in page
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=", re.sub(r"(?s)<script>.*?</script>", "", page))


def test_nothing_made_from_held_out_rows_is_trained_on(trained):
    hybrid = pl.read_parquet(trained / "build/hybrid.parquet")
    assert set(hybrid["key"].drop_nulls()) == set(pl.read_parquet(trained / "build/ingested/train.parquet")["key"])
    assert set(hybrid["origin"]) == {"real", "swapped", "changed", "mined"}


def test_dvc_and_bentoml_see_the_results_and_a_remote_restores_them(workspace, tmp_path):
    assert stages_run(call(workspace, "dvc", "repro")) == []
    assert "champion.adv9_recall" in call(workspace, "dvc", "metrics", "show").stdout
    call(workspace, "dvc", "plots", "show")
    assert "roc_winner" in (workspace / "dvc_plots/index.html").read_text()
    stored = call(workspace, "bentoml", "models", "list", "-o", "json", env={"BENTOML_HOME": "registry"})
    assert champion(workspace) in stored.stdout

    before = (workspace / "build/ingested/train.parquet").read_bytes()
    call(workspace, "dvc", "remote", "add", "--default", "folder", tmp_path / "remote")
    call(workspace, "dvc", "push")
    for folder in ("build", ".dvc/cache"):
        shutil.rmtree(workspace / folder)
    call(workspace, "dvc", "pull")
    assert (workspace / "build/ingested/train.parquet").read_bytes() == before


def test_the_same_data_params_and_seed_give_the_same_metrics(trained, tmp_path):
    done = floodwall(new_workspace(tmp_path / "again"), "run")
    assert (tmp_path / "again/reports/metrics.json").read_text() == (trained / "reports/metrics.json").read_text()
    assert "is the new champion" in done.stdout and "reports/index.html" in done.stdout


def test_a_failed_gate_leaves_the_report_and_the_champion(workspace):
    before = read(workspace, "registry/champion.json")
    set_params(workspace, gate={"adaptive_recall": 1})
    done = floodwall(workspace, "run", expect=1)
    assert stages_run(done) == ["gate", "controls", "report", "promote"]
    assert re.search(r"Adaptive recall is 0\.\d+ and must be at least 1", done.stderr)
    assert "Do not ship" in (workspace / "reports/index.html").read_text()
    assert read(workspace, "registry/champion.json") == before


def test_a_worse_model_stays_out_and_a_rollback_holds(workspace):
    first = champion(workspace)
    floodwall(workspace, "rollback", expect=2)
    set_params(workspace, {"forest": {"trees": 2, "rows_a_tree": 300}}, gate=LOOSE)
    assert "against the champion's" in floodwall(workspace, "run").stdout
    assert champion(workspace) == read(workspace, "reports/metrics.json")["champion"]["version"] == first

    set_params(workspace, promote={"tolerance": dict.fromkeys(("fpr", *list(LOOSE)[:4]), 1)})
    call(workspace, "dvc", "repro")
    assert champion(workspace) != first
    floodwall(workspace, "rollback")
    assert "rolled back" in call(workspace, "dvc", "repro", "--single-item", "--force", "promote").stderr
    assert champion(workspace) == first
    assert [event["event"] for event in floodwall_json(workspace, "models")["history"]] == ["promotion"] * 2 + [
        "rollback"
    ]


def test_a_wrong_data_path_is_an_error_and_not_the_demo(workspace):
    assert "does not exist" in floodwall(workspace, "run", "--data", "nowhere", expect=2).stderr
    set_params(workspace, data={"source": "nowhere"})
    assert "nowhere" in call(workspace, "dvc", "repro", expect=255).stderr


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_score_gives_a_row_for_each_row(trained, tmp_path, ending):
    records = simulated(seed=9).with_columns(
        pl.when(pl.int_range(pl.len()) != 2).then("duration"), src_ip=pl.lit("=HYPERLINK(1)")
    )
    as_cic(records).write_csv(tmp_path / "in.csv")
    floodwall(trained, "score", tmp_path / "in.csv", "-o", out := tmp_path / f"out.{ending}")
    scored = getattr(pl, f"read_{ending}")(out)
    assert scored["row"].to_list() == list(range(records.height))
    assert scored["dst_port"].to_list() == records["dst_port"].to_list()
    assert scored.select("score", "verdict", "reason").row(2) == (
        None,
        "invalid",
        "Flow Duration is missing or not a number",
    )
    assert ((scored["verdict"] == "attack") == (records["label"] != "benign")).mean() > 0.97
    assert scored["src_ip"][0] == {"csv": "'=HYPERLINK(1)", "parquet": "=HYPERLINK(1)"}[ending]


def test_score_refuses_by_name_and_keeps_the_old_output(trained, tmp_path):
    as_cic(simulated()).drop("Flow Duration").write_csv(tmp_path / "in.csv")
    (out := tmp_path / "out.csv").write_text("yesterday")
    assert '"Flow Duration"' in floodwall(trained, "score", tmp_path / "in.csv", "-o", out, expect=2).stderr
    assert "is the input" in floodwall(trained, "score", out, "-o", out, expect=2).stderr
    assert "No such file" in floodwall(trained, "score", "absent.csv", "-o", out, expect=2).stderr
    assert "not in a workspace" in floodwall(tmp_path, "score", "in.csv", "-o", out, expect=2).stderr
    assert out.read_text() == "yesterday"


def test_real_files_are_inspected_scored_or_refused(trained, data, tmp_path):
    raw = data / "formats/cicddos2019-raw/Syn.csv"
    found = floodwall_json(tmp_path, "inspect", raw)
    assert (found["dialect"], found["rows"], found["rejected"]) == ("cicddos2019", 443, {"the row is cut off": 1})
    assert found["labels"] == {"benign": 2, "syn": 441}
    floodwall(trained, "score", raw, "-o", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").height == 444
    python = data / "formats/python-meter/webddos.csv"
    assert "whole frames" in floodwall(trained, "score", python, "-o", tmp_path / "out.csv", expect=2).stderr


def test_corrupt_bundles_are_named_passed_over_and_restored(workspace):
    registry, reference = Registry.of(Workspace(workspace)), workspace / "build/gated/reference.parquet"
    first = registry.champion()
    for threshold in (0.5, 0.6):
        registry.promote(Bundle.of(first.manifest | {"threshold": threshold}, first.graphs), reference)
    (registry.folder(registry.state()["line"][1]) / "record.onnx").write_bytes(b"")
    assert registry.rollback().version == first.version

    (registry.folder(first.version) / "victim.onnx").unlink()
    assert "is corrupt" in floodwall(workspace, "score", "any.csv", "-o", "out.csv", expect=2).stderr
    floodwall(workspace, "run")
    assert registry.champion().version == first.version
