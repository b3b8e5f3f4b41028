"""Training rows for the victim model, from simulated scenarios and from labelled captures."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.detection.evidence import FEATURES, FLOOD_FLOWS, FLOOD_PACKETS, Observer, no_opinion
from floodwall.detection.windows import Step, Windows, steps_over
from floodwall.learning.datasets.rules import Rules
from floodwall.records.flows import Flows
from floodwall.records.hashing import among, mix
from floodwall.records.labels import BENIGN as BENIGN_LABEL
from floodwall.records.labels import OTHER, UNLABELLED, family_of
from floodwall.records.schema import Array
from floodwall.simulation.scenarios import ATTACKS, BENIGN, scenario
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.metering import Packets
from floodwall.support.progress import track

SCHEMA = dict.fromkeys(FEATURES, pl.Float32()) | {"attack": pl.Boolean()}


def rows_from(steps: Iterable[Step], is_attack: Callable[[Flows], Array]) -> pl.DataFrame:
    """`is_attack` gives 1, 0, or NaN for unknown, for each flow."""
    observer, rows = Observer(no_opinion), []
    for step in steps:
        if window := step.window:
            for row in observer.rows(window):
                attack = is_attack(window.flows.take(row.members))
                share = float(attack.mean())
                flood = share * row.features["flows"] >= FLOOD_FLOWS or share * row.features["packets"] >= FLOOD_PACKETS
                # A row with some attack flows, but too few for a flood, teaches nothing.
                if share == 0 or (flood and share > 0.5):
                    rows.append(row.features | {"attack": share > 0})
                observer.learn(row, window, share > 0)
        if step.paused:
            observer.restart()
    return pl.DataFrame(rows, schema=SCHEMA)


def _ends(source: Array, destination: Array, port: Array) -> Array:
    return mix(mix(source) ^ destination) ^ port


def _is_among(known_ends: Array, flows: Flows) -> Array:
    return among(_ends(flows.src_lo, flows.dst_lo, flows.src_port), known_ends)


def simulated_rows(each: int, seed: int) -> pl.DataFrame:
    """Rows from `each` scenarios of every kind, and twice as many of the benign kinds."""
    rng, parts = np.random.default_rng([seed, 0]), []
    for name in track([*ATTACKS, *BENIGN, *BENIGN] * each, "Simulating scenarios", "scenario"):
        played = scenario(name, rng)
        attack_ends = _ends(played.attack["src_lo"], played.attack["dst_lo"], played.attack["src_port"])
        is_attack = partial(_is_among, np.sort(attack_ends))
        for packets in (played.packets, played.inbound().packets):
            parts.append(rows_from(steps_over(packets), is_attack))
    return pl.concat(parts)


def captured_rows(path: Path, rules: Rules, own_labels: Mapping[str, str]) -> pl.DataFrame:
    families = {rule.written.label: family_of(rule.written.label, own_labels) for rule in rules.rules}
    classes = {
        label: np.nan if family in (OTHER, UNLABELLED, None) else float(family != BENIGN_LABEL)
        for label, family in families.items()
    }

    def is_attack(flows: Flows) -> Array:
        labels = rules.labels(rules.match(flows.sources, flows.destinations, flows.start))
        return labels.replace_strict(classes, default=np.nan, return_dtype=pl.Float64).to_numpy()

    return rows_from(Windows(Meter()).run(Packets([path])), is_attack)


def with_drawn_opinions(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Draw what the record model and the list of known bad sources say of each row, several times over.

    The victim model then works beside any record model. It learns that a volumetric flood is one whatever
    the record model thinks, and that a flood of real connections needs its word, or a bad reputation.
    """
    rng, rows = np.random.default_rng(seed), pl.concat([rows] * 4)
    # A faster flood is still a flood, and slower ordinary traffic still ordinary.
    pace = pl.Series(4 ** (rng.random(rows.height) ** 2 * np.where(rows["attack"], 1, -1)), dtype=pl.Float32)
    rows = rows.with_columns(pl.col("flows", "packets", "bits") * pace)
    # A flood may be there from the start, so the baseline can be a help but never a need.
    rows = rows.with_columns(
        pl.when(pl.Series(rng.random(rows.height) < 0.4)).then(-1).otherwise("over_baseline").alias("over_baseline")
    )
    attack, connections = rows["attack"].to_numpy(), rows["is_established"].to_numpy() > 0
    # Many connections from a few senders: a proxy or a flood, and only the records can tell which.
    repeated = (rows["sources"] <= 30).to_numpy() & (rows["flows"] >= 2 * FLOOD_FLOWS).to_numpy()
    flagged = np.clip(rng.uniform(-0.2, 1.2, rows.height), 0, 1)
    flagged = np.where(
        connections & attack, 0.75 + flagged / 4, np.where(connections & repeated, flagged * 0.6, flagged)
    )
    rows = rows.with_columns(record_flagged=pl.Series(flagged, dtype=pl.Float32))

    # From senders known to be bad, a third of the rate is enough.
    listed = rows.filter("attack").sample(fraction=0.2, seed=seed)
    listed = listed.with_columns(
        pl.col("flows", "packets", "bits") / 3,
        known_bad=pl.Series(rng.uniform(0.5, 1, listed.height), dtype=pl.Float32),
        record_flagged=pl.Series(rng.random(listed.height), dtype=pl.Float32),
    )
    stray = pl.Series(rng.uniform(-1, 0.3, rows.height).clip(0), dtype=pl.Float32)
    return pl.concat([rows.with_columns(known_bad=stray), listed])
