"""The whole pipeline through real DVC, and the commands around it."""

import re
import shutil

import polars as pl
import pytest
from helpers import (
    LOOSE,
    ONE_DETECTOR,
    SHRUNKEN,
    call,
    champion,
    floodwall,
    floodwall_json,
    read,
    set_params,
    stages_run,
)
from ruamel.yaml import YAML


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
    """With a params.yaml that has only what differs from the defaults."""
    (tmp_path / "again").mkdir()
    YAML().dump(SHRUNKEN | {"detectors": ONE_DETECTOR}, tmp_path / "again/params.yaml")
    floodwall(tmp_path, "init", "again")
    done = floodwall(tmp_path / "again", "run")
    assert (tmp_path / "again/reports/metrics.json").read_text() == (trained / "reports/metrics.json").read_text()
    assert "is the new champion" in done.stdout and "reports/index.html" in done.stdout


def test_a_failed_gate_says_what_to_do_and_leaves_the_champion(workspace):
    before = read(workspace, "registry/champion.json")
    set_params(workspace, gate={"adaptive_recall": 1, "fpr": 0}, controls={"gan_seeds": 0})
    done = floodwall(workspace, "run", expect=1)
    assert stages_run(done)[:2] == ["gate", "promote"]  # the studies come later
    assert re.search(r"Adaptive recall is 0\.\d+ and must be at least 1.*gate.adaptive_recall", done.stderr)
    assert re.search(r"On validation, threshold.target_fpr at its present 0.005 gives [01]\.\d+ at", done.stderr)
    missed, tried = map(int, re.search(r"It missed (\d+) of (\d+) test records", done.stderr).groups())
    assert 1 - missed / tried == pytest.approx(read(workspace, "reports/metrics.json")["winner"]["adaptive_recall"])
    assert pl.read_csv(workspace / "build/gated/failed_rows.csv").filter(gate="Adaptive recall").height == missed
    page = (workspace / "reports/index.html").read_text()
    assert "Do not ship" in page and "hybrid.mining_rounds" in page
    assert read(workspace, "registry/champion.json") == before


def test_the_reports_first_screen_has_its_date_and_data_and_sets_simulated_gates_apart(trained):
    page = (trained / "reports/index.html").read_text()
    header = page[page.index("<header") : page.index("</header>")]
    assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d", header) and "build/simulated" in header
    on_test = page[page.index("Gates, on the test split") :].partition("</table>")[0]
    assert "Adv-9" in on_test and "Floods caught" not in on_test


def test_a_worse_model_stays_out_and_a_rollback_holds(workspace):
    first = champion(workspace)
    floodwall(workspace, "rollback", expect=2)
    set_params(workspace, {"forest": {"trees": 2, "rows_a_tree": 300}}, gate=LOOSE, controls={"gan_seeds": 0})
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
