"""Ingest and validate, on data that is wrong in one way at a time."""

import json

import polars as pl
import pytest
from helpers import SHRUNKEN, as_cic, read, set_params, simulated
from packets import traffic
from pcaps import pcap

from floodwall.pipeline import scaffold
from floodwall.pipeline.stages import ingest, validate
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace

RECORDS = simulated(3000, 800)


def intake(folder, files, **sections):
    scaffold.create(folder, None)
    (folder / "data").mkdir(exist_ok=True)
    for name, frame in files.items():
        (folder / "data" / name).parent.mkdir(exist_ok=True)
        (as_cic(frame) if "time" in frame.columns else frame).write_csv(folder / "data" / name)
    set_params(folder, **SHRUNKEN | sections | {"data": {"source": "data", **sections.get("data", {})}})
    ingest.run(Workspace(folder))
    validate.run(Workspace(folder), "ingested")
    return read(folder, "build/ingested/summary.json")


def relabel(frame, label):
    return frame.with_columns(label=pl.lit(label))


def test_sources_duplicates_and_other_intrusions_are_counted(tmp_path):
    scan, broken = relabel(RECORDS.head(7), "PortScan"), RECORDS.head(3).with_columns(pl.col("duration") * 0 - 1)
    files = {"east/a.csv": pl.concat([RECORDS, scan, broken]), "west/b.csv": pl.concat([RECORDS.head(50)] * 3)}
    summary = intake(tmp_path, files | {"notes.md": pl.DataFrame({"a": [1]})})
    east, west = summary["files"]
    assert east["rows"] + west["rows"] == RECORDS.height + 160
    assert (east["set_aside"], east["rejected"]) == ({"PortScan": 7}, {"Flow Duration is below 0": 3})
    assert {group["source"] for group in summary["groups"]} == {"east", "west"}
    assert summary["passed_over"] == ["notes.md"] and not summary["simulated"]
    keys = pl.read_parquet(tmp_path / "build/ingested/*.parquet")["key"]
    assert keys.n_unique() == len(keys) == summary["distinct"] < RECORDS.height


PYTHON = as_cic(RECORDS).rename({"Total Length of Fwd Packets": "totlen_fwd_pkts"}).with_columns(src_mac=1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no .csv"),
        ({"a.csv": relabel(RECORDS, "Mirai")}, r'does not know: "Mirai". Map each under data.labels'),
        ({"a.csv": relabel(RECORDS, "NeedManualLabel")}, "a.csv has no labels"),
        ({"a.csv": relabel(RECORDS, "PortScan")}, "no benign or DDoS rows"),
        ({"a.csv": RECORDS.filter(pl.col("label") != "benign")}, "only one class: there are no benign rows"),
        ({"a.csv": RECORDS.gather_every(10)}, "Too few benign rows to set the threshold"),
        ({"a.csv": RECORDS.with_columns(iat_max=pl.col("duration") * 2)}, "broken, most often because Flow IAT Max"),
        ({"a.csv": RECORDS, "b.csv": PYTHON}, "b.csv is from the Python meter.*whole frames"),
    ],
    ids=range(8),
)
def test_unusable_data_says_why(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        intake(tmp_path, files)


def test_own_labels_and_hold_out(tmp_path):
    numbered = RECORDS.with_columns(label=(pl.col("label") != "benign").cast(pl.Int8))
    data = {"labels": {0: "benign", 1: "flood"}, "hold_out": ["tuesday"]}
    intake(tmp_path, {"monday/a.csv": numbered, "tuesday/a.csv": simulated(seed=5)}, data=data)
    assert set(pl.read_parquet(tmp_path / "build/ingested/test.parquet")["source"]) == {"tuesday"}
    train = pl.read_parquet(tmp_path / "build/ingested/train.parquet")
    assert set(train.filter(source="monday")["family"]) == {"benign", "flood"}
    with pytest.raises(InputError, match='"friday" matches no source or file'):
        intake(tmp_path, {}, data={"hold_out": ["friday"]})


@pytest.mark.parametrize("severity", ["critical", "warning"])
def test_a_users_expectation_names_column_rule_and_count(tmp_path, severity, capsys):
    scaffold.create(tmp_path, None)
    suite = read(tmp_path, "expectations/ingested.json")
    rule = {"column": "fwd_packets", "max_value": 3}
    suite["expectations"].append({"type": "expect_column_values_to_be_between", "kwargs": rule, "severity": severity})
    (tmp_path / "expectations/ingested.json").write_text(json.dumps(suite))
    try:
        intake(tmp_path, {"a.csv": RECORDS})
        said, stopped = capsys.readouterr().err, False
    except InputError as error:
        said, stopped = str(error), True
    count = (pl.read_parquet(tmp_path / "build/ingested/*.parquet")["fwd_packets"] > 3).sum()
    assert f"fwd_packets: expect_column_values_to_be_between(max_value=3.0): {count:,} of" in said
    assert stopped == (severity == "critical")


def test_params_in_utf_16_and_misnamed_rules_are_named(tmp_path):
    with pytest.raises(InputError, match=r"Rename it to labels.yaml"):
        intake(tmp_path, {"a.csv": RECORDS, "Labels.yml": RECORDS.head(0)})
    (tmp_path / "params.yaml").write_text((tmp_path / "params.yaml").read_text(), "utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        Workspace(tmp_path).params  # noqa: B018


def test_a_rotated_capture_is_ingested(tmp_path):
    (tmp_path / "data/benign").mkdir(parents=True)
    (tmp_path / "data/benign/week.pcap1").write_bytes(pcap(traffic()))
    assert [file["name"] for file in intake(tmp_path, {"a.csv": RECORDS})["files"]] == ["a.csv", "benign/week.pcap1"]
