"""Normalisation and identities."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floodwall.records.hashing import content_key
from floodwall.records.identities import MANY_ROWS, out_of_bounds, possible, repair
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


@given(st.sampled_from(CORE), st.sampled_from([np.nan, np.inf, -2.0]), st.sampled_from([3, MANY_ROWS + 1]))
def test_one_wild_cell_is_found_among_few_rows_or_many(name, value, rows):
    columns = {column: np.ones(rows) for column in CORE}
    columns[name][2] = value
    assert [np.flatnonzero(faulty).tolist() for _, faulty in out_of_bounds(columns) if faulty.any()] == [[2]]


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
    for side in ("fwd", "bwd"):  # with no slack, as expectations/generated.json has it
        assert (np.diff([repaired[f"{side}_len_{name}"] for name in ("min", "mean", "max")], axis=0) >= 0).all()
    np.testing.assert_array_equal(content_key(normalise(repaired)), content_key(repaired))
