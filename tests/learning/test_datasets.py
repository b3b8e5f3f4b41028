"""Duplicates, samples and splits."""

import numpy as np
import polars as pl
from helpers import labelled

from floodwall.learning.datasets import merging
from floodwall.learning.datasets.labelled import SPLITS, Labelled, split
from floodwall.records.hashing import content_key


def spill(folder, rows):
    frame = pl.DataFrame(rows, schema=["key", "family", "count", "held_out"], orient="row").cast({"key": pl.UInt64})
    merging.spill(frame.with_columns(source=pl.lit("s"), duration=pl.col("key")).sort("key"), folder / "rows")
    return [folder / "rows"]


def test_duplicates_merge_by_majority_and_ties_are_set_aside(tmp_path):
    rows = [(1, "syn", 2), (1, "udp", 1), (1, "benign", 2), (2, "syn", 1), (2, "benign", 1), (3, "benign", 4)]
    merged = merging.merge(spill(tmp_path, [(*row, False) for row in rows]), 10)
    assert merged.records.select("key", "family", "count", "duration").rows() == [(1, "syn", 5, 1), (3, "benign", 4, 3)]
    assert (merged.tied, merged.outvoted) == (1, 2)


def test_the_sample_is_bounded_keeps_rare_families_and_ignores_partitions(tmp_path, monkeypatch):
    keys = np.random.default_rng(0).integers(0, 2**64, 1000, dtype=np.uint64).tolist()
    files = spill(tmp_path, [(key, "udp" if at >= 5 else "benign", 1, False) for at, key in enumerate(keys)])
    whole = merging.merge(files, 100)
    monkeypatch.setattr(merging, "PARTITION_ROWS", 70)
    assert merging.merge(files, 100).records.equals(whole.records)
    assert set(whole.records["key"]) == {*keys[:5], *sorted(keys[5:])[:100]}
    assert whole.left_out.rows() == [("s", "udp", 895)]


def test_a_record_keeps_its_split_as_data_grows():
    rows = labelled()
    frame = rows.frame.with_columns(key=content_key(rows.columns), held_out=False)
    small, large = split(frame.head(500), 0.2, 0.2), split(frame, 0.2, 0.2)
    for name, share in zip(SPLITS, (0.6, 0.2, 0.2), strict=True):
        assert set(small[name]["key"]) <= set(large[name]["key"])
        assert abs(large[name].height / frame.height - share) < 0.03


def test_held_out_rows_are_the_test_unless_training_files_hold_them_too(tmp_path):
    files = spill(tmp_path, [(1, "syn", 1, True), (2, "syn", 1, True), (2, "syn", 1, False), (3, "syn", 1, False)])
    assert split(merging.merge(files, 10).records, 0.2, 0.2)["test"]["key"].to_list() == [1]


def test_a_small_family_is_not_drowned():
    frame = pl.DataFrame({"family": ["udp"] * 10_000 + ["dns"] * 100 + ["benign"] * 50, "source": "s"})
    weight = Labelled(frame.with_columns(attack=pl.col("family") != "benign")).weight
    assert np.isclose(weight[10_000] / weight[0], 10)
    assert np.isclose(weight[:-50].sum(), weight[-50:].sum())
