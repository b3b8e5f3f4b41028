import numpy as np
import polars as pl
import pytest
from helpers import ROOT, labelled, packet
from hypothesis import given
from hypothesis import strategies as st
from packets import traffic

from floodwall.learning.context.scenes import records_of_packets
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evasion import second
from floodwall.learning.evasion.hybrid import harden
from floodwall.learning.evasion.realizable import KNOBS, Change, apply, change_from
from floodwall.learning.evasion.search import random_knobs, search, windows_of
from floodwall.learning.evasion.swaps import swap
from floodwall.records.columns import columns_of, size, take
from floodwall.records.identities import possible
from floodwall.records.schema import CORE, FLOW_TIMEOUT, TCP, UDP
from floodwall.sources.packets.converting import core_of
from floodwall.sources.packets.meter import Meter
from floodwall.workspace.folder import Workspace

ROWS = labelled()
ENDS = ("10.0.0.1:1000", "10.0.0.2:80")


def metered(script, protocol, window):
    packets = [
        packet(t, *ENDS[:: 1 if forward else -1], n, protocol=protocol, window=window) for t, forward, n in script
    ]
    return core_of(np.concatenate(list(Meter(8).run([np.concatenate(packets)]))))


# Gaps start at 1 ms and lengths skip 1 to 6, where normalisation has already discarded what a change would scale.
@given(
    st.lists(st.tuples(st.integers(1, 500), st.booleans(), st.just(0) | st.integers(4, 300)), min_size=1, max_size=8),
    st.sampled_from([TCP, UDP]),
    st.tuples(
        st.sampled_from([1, 1.5, 2]),
        st.just(0) | st.integers(7, 40),
        st.integers(1, 10),
        st.integers(0, 6),
        st.just(0) | st.integers(7, 900),
        st.integers(0, 10**6),
        st.integers(0, 65535),
    ),
)
def test_changing_a_record_equals_changing_its_packets(steps, protocol, values):
    growth, padding, stretch, appended, length, gap, window = values
    times = np.cumsum([step[0] for step in steps]) * 1000
    script = [(times[at], forward or at == 0, 2 * half) for at, (_, forward, half) in enumerate(steps)]
    changed = [(t * stretch, forward, n * growth + padding if forward else n) for t, forward, n in script]
    changed += [(changed[-1][0] + gap * (at + 1), True, length) for at in range(appended)]

    before = metered(script, protocol, 512)
    change = Change(*(np.array([float(value)]) for value in (*values[:-1], window if protocol == TCP else -1)))
    worked_out, expected = apply(change, before), metered(changed, protocol, window)
    for name in CORE:
        # A deviation under 1 ms was recorded as 0, and stays 0 when stretched.
        slack = 1000 * (stretch + 1) if name.endswith("iat_std") and before[name][0] == 0 else 1e-2
        assert worked_out[name][0] == pytest.approx(expected[name][0], rel=1e-4, abs=slack), name


@given(st.integers(0, 2**32))
def test_changes_stay_within_what_a_sender_controls(seed):
    rng, old = np.random.default_rng(seed), ROWS.attacks
    new = apply(change_from(random_knobs(size(old), rng), old, windows_of(ROWS.benign, rng)), old)
    assert possible(new).all()
    assert (new["fwd_len_max"] <= np.minimum(2 * old["fwd_len_max"] + 40, 1472)).all()
    assert (new["fwd_packets"] <= 3 * old["fwd_packets"]).all()
    assert (old["duration"] <= new["duration"]).all() and (new["duration"] <= FLOW_TIMEOUT).all()
    assert ((new["fwd_window"] < 0) == (old["fwd_window"] < 0)).all()
    for name in ("bwd_packets", "bwd_bytes", "bwd_len_max", "bwd_len_min", "bwd_len_std"):
        np.testing.assert_array_equal(new[name], old[name])


def test_knobs_at_zero_change_nothing():
    unchanged = apply(change_from(np.zeros((KNOBS, size(ROWS.attacks))), ROWS.attacks, np.array([1.0])), ROWS.attacks)
    assert pl.DataFrame(unchanged).equals(pl.DataFrame(ROWS.attacks))


def test_the_search_keeps_to_its_budget_and_finds_holes_that_random_tries_miss():
    attacks, asked = take(ROWS.attacks, np.zeros(100, int) + ROWS.attacks["duration"].argsort()[400]), []
    windows = np.arange(0, 65536, 64.0)
    hole = apply(change_from(np.full((KNOBS, 100), 0.6), attacks, windows), attacks)

    def distance(columns):
        asked.append(size(columns))
        return sum(np.abs(np.log1p(np.abs(columns[name])) - np.log1p(abs(hole[name][0]))) for name in CORE)

    def nearest(exploring):
        return distance(search(distance, -1, attacks, windows, 202, np.random.default_rng(0), exploring).records)

    searched = nearest(0.2)
    assert sum(asked) == 100 * (1 + 202 + 1)  # the record as it is, the budget, and this test's own look
    assert np.median(searched) < np.median(nearest(1)) / 2


def test_one_success_makes_a_miss():
    rng = np.random.default_rng(0)
    caught_unless_longer = lambda columns: (columns["fwd_packets"] <= 9).astype(float)  # noqa: E731
    outcome = search(caught_unless_longer, 0.5, ROWS.attacks, np.array([1.0]), 200, rng)
    np.testing.assert_array_equal(np.isfinite(outcome.queries), ROWS.attacks["fwd_packets"] * 3 > 9)
    assert outcome.recall_within(0) > outcome.recall_within(200)


def numbered(rows, start):
    return {name: np.arange(start, start + rows, dtype=np.float32) for name in CORE}


@pytest.mark.parametrize("one_donor", [False, True])
def test_a_swap_takes_just_the_named_features_from_benign_rows(one_donor):
    swapped = swap(numbered(50, 0), numbered(50, 100), CORE[:3], np.random.default_rng(0), one_donor=one_donor)
    assert [name for name in CORE if (swapped[name] >= 100).all()] == list(CORE[:3])
    assert (swapped[CORE[0]] == swapped[CORE[1]]).all() == one_donor


def test_the_hybrid_set_never_holds_a_gates_mask():
    features = CORE[:10]  # few enough that chance would soon hit one
    frame = pl.concat([pl.DataFrame(numbered(1000, start)).with_columns(attack=start == 1) for start in (1, 10_000)])
    train = Labelled(frame.with_columns(source=pl.lit("s"), count=1, family=pl.col("attack").cast(pl.String)))
    params = Workspace(ROOT).params.hybrid.model_copy(update={"swap_sizes": [5, 9], "mining_rounds": 0})
    swapped = harden(train, numbered(100, 1), features, params, None, 0).filter(origin="swapped")
    masks = set(swapped.select(pl.col(features) >= 10_000).rows())
    assert len(masks) > 240  # of 262
    assert masks.isdisjoint({tuple(at < k for at in range(10)) for k in (5, 9)})


def test_an_attack_that_repeats_weighs_more():
    frame = pl.DataFrame(numbered(4, 1)).with_columns(
        attack=pl.Series([True, True, False, False]), count=pl.Series([100, 1, 100, 1]), source=pl.lit("s"), family=1
    )
    params = Workspace(ROOT).params.hybrid.model_copy(update={"mining_rounds": 0})
    weight = harden(Labelled(frame), numbered(4, 1), CORE, params, None, 0)["weight"]
    assert (weight[0] / weight[1], weight[2] / weight[3], weight[-1]) == (pytest.approx(50), 1, params.added_weight)


@given(st.integers(0, 2**32))
def test_the_second_attackers_records_are_possible_and_keep_their_protocol(seed):
    rng, old = np.random.default_rng(seed), ROWS.attacks
    new = second.changed(rng.random((KNOBS + second.MORE_KNOBS, size(old))), old, windows_of(ROWS.benign, rng))
    assert possible(new).all() and (new["fwd_packets"] >= 1).all()
    assert ((new["fwd_window"] < 0) == (old["fwd_window"] < 0)).all()


def test_the_second_attacker_shortens_flows_which_the_first_cannot():
    long, rng = take(ROWS.attacks, ROWS.attacks["fwd_packets"] > 3), np.random.default_rng(0)
    caught_unless_short = lambda columns: (columns["fwd_packets"] > 2).astype(float)  # noqa: E731
    assert search(caught_unless_short, 0.5, long, np.array([1.0]), 200, rng).recall_within(200) == 1
    assert not second.survives(caught_unless_short, 0.5, long, np.array([1.0]), 200, rng).any()


def test_the_second_attacker_thins_a_flood_only_while_it_is_one():
    flood = columns_of(records_of_packets(traffic((4000, 0, 1), seconds=1)).filter(bwd_packets=0).head(50))
    for least, survives in ((0.9 * second.LEAST_PACKETS, True), (1000, False)):
        is_loud = lambda columns, least=least: (columns["context_packets"] > least).astype(float)  # noqa: E731
        assert (second.survives(is_loud, 0.5, flood, np.array([1.0]), 200, np.random.default_rng(0)) == survives).all()
