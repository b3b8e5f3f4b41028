"""Labelling captures and unlabelled files, and the times that rules and `detect` read."""

from datetime import UTC, datetime

import polars as pl
import pytest
from helpers import as_cic, read, set_params, simulated
from packets import at_the_host
from pcaps import pcap

from floodwall.learning.datasets import recordings
from floodwall.learning.datasets.rules import RulesFile
from floodwall.pipeline import scaffold
from floodwall.pipeline.stages import ingest
from floodwall.sources.tables.reader import read_records
from floodwall.sources.tables.times import Clock
from floodwall.support.errors import InputError
from floodwall.support.settings import checked
from floodwall.workspace.folder import Workspace

RECORDS = simulated().drop("label")


def ingested(folder, files):
    scaffold.create(folder, None)
    set_params(folder, data={"source": "data"})
    for name, content in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    ingest.run(Workspace(folder))
    summary = read(folder, "build/ingested/summary.json")
    return {(group["source"], group["family"]): group["rows"] for group in summary["groups"]}, summary


def test_rules_label_by_address_and_time_in_order(tmp_path):
    rules = """\ufeffrules:
      - {label: DrDoS_NTP, src: 128.0.0.0/1, dst: [203.0.113.10], start: 2023-11-14T23:13:30+01:00, end: "2023-11-14 22:13:40"}
      - {label: Benign, address: 0.0.0.0/2, files: "*.csv"}
    """.replace("\n", "\r\n")  # noqa: E501
    records = RECORDS.filter(pl.col("duration") > 0, dst_ip="203.0.113.10").unique(
        ["duration", "fwd_bytes"], keep="none"
    )
    groups, summary = ingested(tmp_path, {"edge/a.csv": as_cic(records).write_csv(), "edge/labels.yaml": rules})
    octet, second = records["src_ip"].str.extract(r"(\d+)").cast(int), records["time"].dt.epoch("s") - 1_700_000_000
    attacks, benign = ((octet >= 128) & second.is_between(10, 19)).sum(), (octet < 64).sum()
    assert groups == {("edge", "ntp"): attacks, ("edge", "benign"): benign}
    assert summary["files"][0]["set_aside"] == {"unlabelled": records.height - attacks - benign}


def test_a_rule_need_not_label_in_every_file_nor_where_labels_are_written(tmp_path):
    early, late = RECORDS[: RECORDS.height // 2], RECORDS[RECORDS.height // 2 :]
    files = {
        "edge/early.csv": early.write_csv(),
        "edge/late.csv": late.write_csv(),
        "edge/labels.yaml": f"rules: [{{label: syn, start: '{late['time'][9]}'}}, {{label: benign}}, {{label: other}}]",
        "lab/a.csv": simulated(seed=2).write_csv(),
        "lab/labels.yaml": "rules: [{label: syn, dst: 10.0.0.1}]",
    }
    assert {family for source, family in ingested(tmp_path, files)[0] if source == "edge"} == {"syn", "benign"}


def test_captures_train_both_models(tmp_path):
    flood, crowd = (at_the_host(name, 500) for name in ("UDP flood", "busy web server"))
    files = {
        "lab/flood.pcap": pcap(flood.attack),
        "lab/labels.yaml": "rules: [{label: udp}]",
        "own/benign/a.pcap": pcap(crowd.packets),
    }
    groups, _ = ingested(tmp_path, files)
    assert set(groups) == {("lab", "udp"), ("own", "benign")}
    parts = {part: len(rows) for part, rows in recordings.load(tmp_path / "build/recorded").items()}
    assert parts.pop("attacked") == parts.pop("attack") == len(flood.attack)
    assert sorted(parts) == sorted(recordings.PARTS) and sum(parts.values()) == len(crowd.packets)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("rules: [{label: bengin}]", 'does not know: "bengin"'),
        ("rules: [{label: syn, start: 2018-31-01 10:00:00}]", "month must be in"),
        ("rules: [{label: syn, to: 10.0.0.1}]", "rules.0.to: no such setting"),
        ("rules: [{label: syn, dst: 10.0.0.300}]", '"10.0.0.300" is not an address'),
        ("rules: [{label: syn, files: b.csv}]", '"b.csv" matches no source or file'),
        ("rules: [{label: syn, start: 01/02/2024}]", "rules.0.start"),
        *(
            (f"rules: [{{label: syn, start: '{start}'}}]", "rules.0.start: that is not one certain time")
            for start in ("14:03", "24-05-02 14:03", "240502", "020524", "2024-05-02 14:03-15:00", "May 2024")
        ),
        ("rules: [{label: syn, start: '2 May 2024 14:03 CEST'}]", "give CEST as an offset"),
        ("rules: [{label: syn, start: 2024-01-02, end: 2024-01-01}]", "end must be after start"),
        ("rules: [{label: syn, dst: 10.0.0.1}]", "a.csv has no labels"),
        *(
            (f"rules: [{{label: syn, {typo}}}, {{label: benign}}]", 'rule 1, for "syn", labels no flow')
            for typo in ("dst: 203.0.113.11", "start: 2023-11-15T00:00:00Z")
        ),
        ("rules: [{label: benign}, {label: syn, files: a.csv}]", 'rule 2, for "syn", labels no flow'),
    ],
)
def test_wrong_rules_name_the_cause(tmp_path, rules, message):
    with pytest.raises(InputError, match=message):
        ingested(tmp_path, {"a.csv": RECORDS.write_csv(), "labels.yaml": rules})


@pytest.mark.parametrize(
    "start",
    [
        "2024/05/13 00:00",
        "13.05.2024",
        "5/13/2024 12:00 AM",
        "13 May 2024 02:00 +02:00",
        "2024-05-13 00:00 UTC",
        "2024-05-13 02:00 UTC+2",
        "Mon May 13 2024 02:00:00 GMT+0200",
        20240513,
        1715558400,
    ],
)
def test_a_rule_takes_any_certain_spelling_of_a_time_and_any_case(start):
    rules = checked(RulesFile, {"Rules": [{"LABEL": "syn", "Start": start}], "dates": "Day-First"}, "labels.yaml")
    moment = rules.rules[0].start
    assert (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), rules.dates) == (1715558400, "day-first")


def time_of(tmp_path, text, order=None):
    RECORDS.head(1).with_columns(time=pl.lit(text)).write_csv(tmp_path / "a.csv")
    written = next(read_records(tmp_path / "a.csv")).details["time"]
    return datetime.fromtimestamp(Clock(order).microseconds(written, "a.csv")[0] / 1e6, UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2018-11-03 15:41:00.000000",
        "2018-11-03T15:41:00Z",
        "2018-11-03T16:41:00+01:00",
        "2018/11/03 15:41",
        "03/11/2018 03:41:00 PM",
        "03/11/2018 15:41:00",
        "3.11.2018 15:41",
        "03-Nov-2018 15:41:00",
        "Nov 3, 2018 3:41 PM",
        "1541259660",
        "1541259660000",
    ],
)
def test_spellings_of_one_moment(tmp_path, text):
    assert time_of(tmp_path, text) == datetime(2018, 11, 3, 15, 41, tzinfo=UTC)


def test_a_date_that_could_be_either_way_round_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="could be day or month first"):
        time_of(tmp_path, "11/3/2018 15:41")
    assert time_of(tmp_path, "11/3/18 15:41", "month-first") == datetime(2018, 11, 3, 15, 41, tzinfo=UTC)
    assert time_of(tmp_path, "11/13/2018 15:41").day == 13
    with pytest.raises(InputError, match='times like "41:00.0"'.replace(".", r"\.")):
        time_of(tmp_path, "41:00.0")
