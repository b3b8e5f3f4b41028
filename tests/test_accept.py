"""The full-size runs behind docs/results.md. `make accept` runs them, and prints their figures."""

import numpy as np
import polars as pl
import pytest
from helpers import floodwall, read

from floodwall.monitoring.drift import assess
from floodwall.records.columns import columns_of, join
from floodwall.records.normalise import normalise
from floodwall.records.schema import CORE
from floodwall.runtime.registry import Registry
from floodwall.sources.tables.reader import read_records
from floodwall.workspace.folder import Workspace

pytestmark = pytest.mark.accept

WINDOWS, WINDOW_ROWS = 100, 2000


def full_run(folder, *arguments):
    floodwall(folder, "init", ".", *arguments)
    print(floodwall(folder, "run").stdout)
    return folder


@pytest.fixture(scope="module")
def lab(data, tmp_path_factory):
    return full_run(tmp_path_factory.mktemp("lab"), "--data", data / "flows/cicddos2019")


def test_the_demo_ships_a_champion_and_its_clean_baseline_loses(tmp_path):
    metrics = read(full_run(tmp_path), "reports/metrics.json")
    assert metrics["winner"]["passed"] and metrics["baseline"]["adv9_recall"] < 0.95


def test_the_champion_on_cicddos2019(lab):
    metrics = read(lab, "reports/metrics.json")
    best = metrics["champion"]
    assert best["recall"] >= 0.995 and best["fpr"] <= 0.002
    assert best["adv9_recall"] >= 0.99
    assert metrics["generator"]["fidelity"] >= 0.93 and metrics["generator"]["possible_share"] == 1


def test_the_champions_adv5_on_cicddos2019(lab):
    assert read(lab, "reports/metrics.json")["champion"]["adv5_recall"] >= 0.999


def alarms(lab, draw):
    workspace, rng = Workspace(lab), np.random.default_rng(0)
    bundle = Registry.of(workspace).champion()
    reference = pl.read_parquet(Registry.of(workspace).folder(bundle.version) / "reference.parquet")
    windows = (draw(rng).select(*CORE, usable=True, attack=pl.lit(None, pl.Boolean)) for _ in range(WINDOWS))
    statuses = [
        assess(rows, bundle, reference, workspace.params.drift, workspace.params.gate).status for rows in windows
    ]
    print(found := {status: statuses.count(status) for status in set(statuses)})
    return found.get("drifted", 0)


def held_out(lab, rng, attack_share, repeats=False):
    """A window of test records: distinct ones, or as often as the files hold them."""
    test, attacks, parts = pl.read_parquet(lab / "build/ingested/test.parquet"), round(WINDOW_ROWS * attack_share), []
    for rows, count in ((test.filter("attack"), attacks), (test.filter(attack=False), WINDOW_ROWS - attacks)):
        pool = np.repeat(np.arange(rows.height), rows["count"] if repeats else 1)
        parts.append(rows[rng.choice(pool, count, replace=False)])
    return pl.concat(parts)


def test_held_out_traffic_at_any_mix_is_not_drift(lab):
    def draw(rng):
        return held_out(lab, rng, rng.choice([0, 0.01, 0.1, 0.5, 0.8, 0.93, 0.99, 1]), rng.random() < 0.5)

    assert alarms(lab, draw) <= 1


def test_another_network_is_drift(lab, data):
    batches = [batch for path in (data / "flows/cicids2017").iterdir() for batch in read_records(path)]
    rows = pl.DataFrame(join([batch.columns for batch in batches]))
    assert alarms(lab, lambda rng: rows[rng.choice(rows.height, WINDOW_ROWS, replace=False)]) >= 95


def test_a_threefold_shift_in_a_quarter_of_the_features_is_drift(lab):
    def draw(rng):
        window = held_out(lab, rng, rng.choice([0, 0.1, 0.5, 0.9]))
        shifted = window.with_columns(pl.col(rng.choice(CORE, len(CORE) // 4, replace=False)) * 3)
        return pl.DataFrame(normalise(columns_of(shifted)))

    assert alarms(lab, draw) >= 95
