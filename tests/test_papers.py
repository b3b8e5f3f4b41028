"""A shrunken run of the papers' own dvc.yaml."""

import shutil

import pytest
from helpers import ROOT, SHRUNKEN, call, floodwall, read
from ruamel.yaml import YAML


@pytest.mark.xdist_group("papers")
def test_all_three_papers_run_and_fill_their_tables(data, tmp_path):
    floodwall(tmp_path, "init", ".")
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))  # as in a checkout
    shutil.copytree(ROOT / "experiments", tmp_path / "experiments", ignore=shutil.ignore_patterns("data", "dvc.lock"))
    for source, names in (("cicddos2019", "UDPLag-*"), ("cicids2017", "friday_ddos*")):
        (folder := tmp_path / "experiments/data/flows" / source).mkdir(parents=True)
        for path in (data / "flows" / source).glob(names):
            shutil.copy(path, folder)
    nets = {name: {"max_steps": 30} for name in ("ensemble", "transformer")}
    overrides = {name: SHRUNKEN[name] for name in ("hybrid", "baseline", "threshold")} | {
        "data": {"max_family_rows": 1500},
        "generate": {"rows": 300, "steps": 40},
        "evaluate": {"adaptive_queries": 5, "adaptive_rows": 50},
        "detectors": {"forest": {"trees": 10}, "boosted": {"trees": 20}, **nets},
    }
    settings = {"seed": 0, "rows": 0.15, "training": 0.05, "overrides": overrides}
    YAML().dump(settings, tmp_path / "experiments/params.yaml")
    call(tmp_path, "dvc", "repro", "experiments/dvc.yaml:papers")

    papers = read(tmp_path, "reports/papers.json")
    rows = {
        (name, one["title"].partition(":")[0], row[0]): row[1:]
        for name in papers
        for one in papers[name]
        for row in one["rows"]
    }
    clean, hardened = (rows["paper_a", number, "Forest: Adv-9 recall"] for number in ("Table III", "Table IV"))
    assert (clean[0], hardened[0]) == (0.1036, 0.9689) and hardened[1] > clean[1]
    assert min(rows["paper_b", "Five classifiers, accuracy", "Forest"]) > 0.97
    assert rows["paper_c", "Features and results", "Balanced accuracy, with 5 and 3 components"][1] > 0.8
    assert len(papers["debiasing"][0]["rows"]) == 6
    page = (tmp_path / "reports/papers.html").read_text()
    assert all(words in page for words in ("A shrunken trial run", "Cumulative packet counts", "BIC, attack"))
