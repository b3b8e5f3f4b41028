import re

import numpy as np
import polars as pl
import pytest
from evidently.ui.workspace import Workspace as EvidentlyWorkspace
from helpers import as_cic, floodwall_json, labelled, simulated

from floodwall.monitoring import log
from floodwall.monitoring.drift import assess
from floodwall.monitoring.window import Reservoir
from floodwall.records.schema import CORE, TIMES
from floodwall.runtime.registry import Registry
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace

FRESH = labelled(3000, 3000, seed=4).frame.select(*CORE, "attack", "family", usable=True)


def check(trained, window, labels=False):
    workspace = Workspace(trained)
    bundle = Registry.of(workspace).champion()
    reference = pl.read_parquet(Registry.of(workspace).folder(bundle.version) / "reference.parquet")
    window = window.drop("family") if labels else window.drop("family").with_columns(attack=pl.lit(None, pl.Boolean))
    return assess(window, bundle, reference, workspace.params.drift, workspace.params.gate)


def mixed(attack_share, rows=2000):
    attacks = round(rows * attack_share)
    return pl.concat(
        [FRESH.filter("attack").sample(attacks, seed=0), FRESH.filter(attack=False).sample(rows - attacks, seed=0)]
    )


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9, 1])
def test_a_change_of_mix_is_not_drift(trained, share):
    drift = check(trained, mixed(share))
    assert drift.status == "stable"
    assert drift.attack_share == pytest.approx(share, abs=0.03)


def test_one_family_or_a_new_attack_beside_ordinary_traffic_is_not_drift(trained):
    assert check(trained, FRESH.filter(family="http")).status == "stable"
    heavier = FRESH.filter(family="udp").with_columns(pl.col("fwd_packets", "fwd_bytes") * 64, pl.col(TIMES) * 0)
    drift = check(trained, pl.concat([mixed(0), heavier]))
    assert drift.novel_share > 0.9 and drift.status == "stable"


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_larger_packets_are_drift(trained, share):
    sizes = pl.col("^(fwd|bwd)_(len_.*|bytes)$") * 3
    drift = check(trained, mixed(share).with_columns(sizes))
    assert drift.status == "drifted" and drift.broken_share == 0


def test_broken_rows_and_wrong_verdicts_are_drift(trained):
    broken = check(trained, mixed(0.1).with_columns(usable=pl.int_range(pl.len()) % 10 > 0))
    assert broken.findings == ["10% of rows are invalid or contradict themselves."]
    missed = check(trained, mixed(0).with_columns(attack=pl.int_range(pl.len()) < 300), labels=True)
    assert "of the labelled attacks" in missed.findings[0]


def test_a_few_records_over_and_over_are_too_few(trained):
    assert check(trained, pl.concat([mixed(0, 100)] * 30)).status == "too_few_rows"


def test_reports_open_with_words_stay_listed_and_escape_names(workspace):
    assert floodwall_json(workspace, "drift")["status"] == "too_few_rows"
    as_cic(simulated(seed=7).with_columns(pl.col("^bwd_(len_.*|bytes)$") * 3)).write_csv(workspace / "<i>x.csv")
    found = floodwall_json(workspace, "drift", "<i>x.csv")
    page, index = ((workspace / "reports/drift" / name).read_text() for name in (found["report"], "index.html"))
    assert found["status"] == "drifted" and found["labelled"]["recall"]["rows"] > 100
    assert page.index("Act: traffic has drifted") < page.index("Bwd Packet Length") < page.index("What to do")
    assert index.count("<a href") == 2
    assert "<i>" not in page + index and "&lt;i&gt;x.csv" in index
    assert re.search(r"written at \d{4}-.*, 0 min before this check", page)
    assert set(found["evidently"]) == {"drift", "summary", "classification"}
    for name in found["evidently"].values():
        assert f'href="{name}"' in page and "default-src 'none'" in (workspace / "reports/drift" / name).read_text()
    snapshots = EvidentlyWorkspace(str(workspace / "reports/drift/snapshots"))
    (project,) = snapshots.list_projects()
    assert len(snapshots.list_runs(project.id)) == 3


@pytest.fixture
def batch(tmp_path):
    simulated().write_parquet(tmp_path / "records.parquet")
    return next(read_records(tmp_path / "records.parquet"))


def test_the_reservoir_is_fair_to_early_and_late_rows(batch):
    sample = Reservoir(1000, {}, np.random.default_rng(0))
    for turn in range(10):
        batch.columns["duration"] = np.full(len(batch), turn)
        sample.offer(batch)
    counts = sample.frame()["duration"].value_counts()["count"]
    assert (counts.sum(), len(counts)) == (1000, 10) and counts.min() > 65


def test_the_log_stays_bounded_and_outlives_corruption(batch, tmp_path, capsys):
    folder = tmp_path / "traffic"
    traffic = log.TrafficLog(folder, 600_000, {})
    for turn in range(20):
        batch.columns["fwd_window"] = np.full(len(batch), turn, np.float32)
        traffic.offer(batch)
        traffic.flush()
    segments = sorted(folder.iterdir())
    assert 300_000 < sum(path.stat().st_size for path in segments) <= 600_000
    assert set(log.latest(folder, 5000)["fwd_window"]) == {18, 19}

    segments[-1].write_bytes(segments[-1].read_bytes()[:999])
    assert log.latest(folder, 100)["fwd_window"].unique().to_list() == [17]
    assert "is corrupt" in capsys.readouterr().err
    pl.DataFrame({"a": [1]}).write_parquet(segments[-1], metadata={"floodwall.format": "2"})
    with pytest.raises(InputError, match="traffic log of format 2"):
        log.latest(folder, 100)
