"""A second attacker, which no training meets. It has wider means than the first, and searches by cross-entropy."""

import numpy as np

from floodwall.learning.evasion.realizable import KNOBS, RATES, apply, change_from
from floodwall.learning.evasion.search import Score
from floodwall.records.columns import size, take
from floodwall.records.identities import repair
from floodwall.records.schema import TIMES, Array, Columns, has_context, is_complete

LEAST_PACKETS = 500  # a second, to which a flood may be thinned; under that, it is no longer one
MAX_REGROUPING, MAX_SIZES = 8, 200  # times more or fewer senders; and distinct sizes
MORE_KNOBS = 5
POPULATION, ELITE = 20, 4


def _shortened(row: Columns, keeps: Array, splits: Array) -> None:
    """One of the parts of a flow that is cut short, or split over ports. The replies to that part stay with it."""
    share = np.ceil(row["fwd_packets"] ** keeps) / row["fwd_packets"]
    stretch = np.where(splits, 1 / share, 1)  # a split flow's packets are dealt out in turn, and so lie further apart
    for name in filter(row.__contains__, TIMES):
        row[name] = row[name] * stretch * (share if name.endswith(("duration", "total")) else 1)
    row["fwd_packets"], row["bwd_packets"] = row["fwd_packets"] * share, np.ceil(row["bwd_packets"] * share)
    if has_context(row):
        row["context_flows"] = row["context_flows"] * stretch


def _padded_unevenly(row: Columns, before: Columns, unevenness: Array) -> None:
    """Some packets keep their old length."""
    if is_complete(row):
        spared = np.maximum(row["fwd_len_min"] - before["fwd_len_min"], 0) * (unevenness > 0)
        row["fwd_len_min"] = row["fwd_len_min"] - spared
        row["fwd_len_mean"] = row["fwd_len_mean"] - spared * unevenness
        row["fwd_len_std"] = np.hypot(row["fwd_len_std"], spared * np.sqrt(unevenness * (1 - unevenness)))
    elif has_context(row):
        row["context_sizes"] = np.maximum(row["context_sizes"], MAX_SIZES**unevenness * (row["context_sizes"] > 0))


def _thinned(row: Columns, thinning: Array, regrouping: Array) -> None:
    packets = row["context_packets"]
    kept = np.maximum(np.maximum(packets, row["context_prefix_packets"]) / LEAST_PACKETS, 1) ** -thinning
    row["context_all_packets"] = row["context_all_packets"] - packets * (1 - kept)
    for name in (*RATES, "context_flows"):
        # A flood that was there from the start is its own baseline, however thin.
        row[name] = np.maximum(row[name] * kept, np.minimum(row[name], 1) * name.endswith("surge"))
    senders = row["context_senders"] * MAX_REGROUPING ** (2 * regrouping - 1)
    row["context_senders"] = np.clip(senders, np.minimum(row["context_senders"], 1), row["context_packets"] / 2)


def changed(knobs: Array, records: Columns, windows: Array) -> Columns:
    """`knobs` are [KNOBS + MORE_KNOBS, rows], in 0..1."""
    shortening, splitting, unevenness, thinning, regrouping = knobs[KNOBS:]
    row = apply(change_from(knobs[:KNOBS], records, windows), records)
    _padded_unevenly(row, records, unevenness)
    _shortened(row, 1 - shortening, splitting > 0.5)
    if has_context(row):
        _thinned(row, thinning, regrouping)
    return repair(row)


def survives(
    score: Score, threshold: float, attacks: Columns, windows: Array, budget: int, rng: np.random.Generator
) -> Array:
    """Whether each record is still caught after `budget` queries. Each round draws around the best of the last."""
    is_caught = score(attacks) > threshold
    centre = np.full((KNOBS + MORE_KNOBS, size(attacks)), 0.4)
    spread = np.full_like(centre, 0.6)
    for spent in range(0, budget, POPULATION):
        if not len(caught := np.flatnonzero(is_caught)):
            break
        tries = min(POPULATION, budget - spent)
        knobs = rng.normal(centre[:, None, caught], spread[:, None, caught], (len(centre), tries, len(caught))).clip(
            0, 1
        )
        tried = changed(knobs.reshape(len(centre), -1), take(attacks, np.tile(caught, tries)), windows)
        scores = score(tried).reshape(tries, -1)
        is_caught[caught] = scores.min(axis=0) > threshold
        elite = np.take_along_axis(knobs, np.argsort(scores, axis=0, kind="stable")[None, :ELITE], axis=1)
        centre[:, caught] = 0.3 * centre[:, caught] + 0.7 * elite.mean(axis=1)
        spread[:, caught] = 0.5 * spread[:, caught] + 0.5 * elite.std(axis=1) + 0.02
    return is_caught
