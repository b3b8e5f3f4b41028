"""What users stored must open in every later release. Never regenerate or edit tests/format*.

Each has two tiny models trained on simulated traffic, and records with the later model's verdicts. format1 also has
what the service logged. In format2, the later model is a bundle of format 2, promoted over one of format 1.
"""

import json
import shutil

import polars as pl
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, floodwall, floodwall_json
from packets import traffic
from pcaps import pcap

from floodwall.monitoring.log import latest
from floodwall.pipeline import scaffold


@pytest.fixture(params=["format1", "format2"])
def stored(tmp_path, request):
    shutil.copytree(ROOT / "tests" / request.param, scaffold.create(tmp_path, None).root, dirs_exist_ok=True)
    return tmp_path


def test_a_stored_registry_scores_as_it_did_detects_and_rolls_back(stored):
    floodwall(stored, "score", "records.csv", "-o", "out.csv")
    then, now = (pl.read_csv(stored / name) for name in ("records.csv", "out.csv"))
    assert now["verdict"].to_list() == then["verdict"].to_list() and set(now["verdict"]) == {"attack", "benign"}
    assert now["score"].to_list() == pytest.approx(then["score"].to_list(), abs=1e-6)

    (stored / "flood.pcap").write_bytes(pcap(traffic((3000, 0, 0.2), seconds=0.2)))
    assert "SYN flood" in floodwall(stored, "detect", "flood.pcap").stdout
    first, second = floodwall_json(stored, "models")["models"]
    assert second["champion"] and second["metrics"]["recall"] > 0.9
    assert first["version"] in floodwall(stored, "rollback").stdout


@pytest.mark.parametrize("stored", ["format1"], indirect=True)
def test_a_format_1_traffic_log_is_read_whole(stored):
    assert latest(stored / "traffic", 10_000).height == 700
    found = floodwall_json(stored, "drift")
    assert (found["status"], found["rows"]) == ("stable", 700)


@pytest.mark.parametrize("stored", ["format1"], indirect=True)
def test_newer_formats_are_refused_by_name(stored):
    (segment,) = (stored / "traffic").iterdir()
    pq.write_table(pq.read_table(segment).replace_schema_metadata({"floodwall.format": "2"}), segment)
    assert f"{segment.name} is a traffic log of format 2" in floodwall(stored, "drift", expect=2).stderr

    for pattern, words in (("models/*/*/manifest.json", "is a bundle of format 3"), ("champion.json", "has format 3")):
        for path in (stored / "registry").glob(pattern):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
        for command in (("score", "records.csv", "-o", "out.csv"), ("serve",)):
            assert words in floodwall(stored, *command, expect=2).stderr
