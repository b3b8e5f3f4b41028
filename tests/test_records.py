"""Normalisation, identities, duplicates and splits."""

import numpy as np
import polars as pl
from helpers import labelled
from hypothesis import given
from hypothesis import strategies as st

from floodwall.learning.datasets import labelled as dataset
from floodwall.learning.datasets import merging
from floodwall.records.hashing import content_key
from floodwall.records.identities import possible, repair
from floodwall.records.normalise import normalise
from floodwall.records.schema import CORE


def record(**values):
    return {name: np.array([float(values.get(name, 0))]) for name in CORE}


def test_a_doubled_packet_is_one_packet():
    lengths = {"fwd_len_max": 400, "fwd_len_min": 400, "fwd_len_mean": 400, "fwd_window": -1}
    doubled = record(duration=3, iat_max=3, fwd_iat_total=3, fwd_packets=2, fwd_bytes=800, **lengths)
    assert normalise(doubled) == record(fwd_packets=1, fwd_bytes=400, **lengths)
    assert normalise(doubled | {"duration": np.array([1000.0])})["fwd_packets"] == 2


def test_padding_counts_as_nothing_on_tcp_alone():
    padded = {"fwd_packets": 1, "fwd_bytes": 6, "fwd_len_max": 6, "fwd_len_min": 6, "fwd_len_mean": 6}
    assert normalise(record(**padded, fwd_window=5840)) == record(fwd_packets=1, fwd_window=5840)
    assert normalise(record(**padded, fwd_window=-1)) == record(**padded, fwd_window=-1)


def test_the_key_never_changes():
    # Stored splits depend on it.
    assert content_key(normalise(record(fwd_packets=1, fwd_window=5840)))[0] == 17083007923174836536


@given(st.integers(0, 2**32))
def test_repair_makes_any_row_possible_and_normalising_again_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    noise = {
        name: np.exp(rng.uniform(-3, rng.uniform(1, 18), 200)) * rng.choice([-1, 0, 1, 1, 1], 200) for name in CORE
    }
    repaired = repair(noise)
    assert not possible(normalise(noise)).all()
    assert possible(repaired).all()
    np.testing.assert_array_equal(content_key(normalise(repaired)), content_key(repaired))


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
    small, large = dataset.split(frame.head(500), 0.2, 0.2), dataset.split(frame, 0.2, 0.2)
    for name, share in zip(dataset.SPLITS, (0.6, 0.2, 0.2), strict=True):
        assert set(small[name]["key"]) <= set(large[name]["key"])
        assert abs(large[name].height / frame.height - share) < 0.03


def test_held_out_rows_are_the_test_unless_training_files_hold_them_too(tmp_path):
    files = spill(tmp_path, [(1, "syn", 1, True), (2, "syn", 1, True), (2, "syn", 1, False), (3, "syn", 1, False)])
    assert dataset.split(merging.merge(files, 10).records, 0.2, 0.2)["test"]["key"].to_list() == [1]


def test_a_small_family_is_not_drowned():
    frame = pl.DataFrame({"family": ["udp"] * 10_000 + ["dns"] * 100 + ["benign"] * 50, "source": "s"})
    weight = dataset.Labelled(frame.with_columns(attack=pl.col("family") != "benign")).weight
    assert np.isclose(weight[10_000] / weight[0], 10)
    assert np.isclose(weight[:-50].sum(), weight[-50:].sum())
