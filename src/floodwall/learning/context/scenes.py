"""Labelled records with context, from simulated scenarios and from floods laid over the operator's traffic."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from floodwall.detection.capture_records import finished_with_context
from floodwall.detection.context import Contexts
from floodwall.detection.conversations import conversations_in
from floodwall.detection.cutting import steps_over
from floodwall.detection.exporting import as_exported
from floodwall.detection.joining import codes_of_rows
from floodwall.detection.tables import NOWHERE, Table
from floodwall.learning.datasets.recordings import shifted, together
from floodwall.learning.incidents.overlay import floods_over
from floodwall.learning.incidents.views import SFLOW_RATE, View, flow_keys, inbound, steps_over_flows
from floodwall.records.flows import Flows
from floodwall.records.labels import BENIGN
from floodwall.records.normalise import normalise
from floodwall.records.schema import WITH_CONTEXT, Array, Columns
from floodwall.simulation.applications import TRAINED_ON, applications
from floodwall.simulation.attacks import VECTORS
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.innocents import INNOCENTS
from floodwall.simulation.scenarios import ATTACKS, CARPETS, HIGH, KNOWN_BY_SHAPE, LOW, Plan, Situation, scenario
from floodwall.simulation.scene import Scene
from floodwall.sources.packets.converting import core_of, flows_of
from floodwall.sources.packets.packet import PACKET
from floodwall.support.parallel import on_threads
from floodwall.support.progress import track

SOURCE = "simulated"
SECONDS = 16  # of each scenario
VIEWS: tuple[View, ...] = ("both ways", "inbound", "sFlow", "NetFlow")
ATTACK_RECORDS, ORDINARY_RECORDS = 80, 150  # kept of each situation
THIN, THIN_DRAWS = (380.0, 700.0), 2  # packets a second, and how many of each kind; only training has these
CHATTER = (15.0, 250.0)  # at these rates, the things that floods are made of are ordinary
BURST, BURST_SECONDS = (250.0, 900.0), 0.6  # and so they are at these, if they soon stop
FASTEST_INNOCENT = 8000
# One record of a flood of real connections is just like a visitor's, and has the same context.
VOLUMETRIC = [name for name in ATTACKS if name not in VECTORS or not VECTORS[name].connects]
# No record of these is plainly ordinary or plainly a flood's.
NEITHER = ("port scan", "sweep", "service down")
LIKE_REFLECTION = ("poller", "resolver")  # where their questions are not seen
ALSO_WITH_NO_HISTORY = (
    "UDP flood",
    "answered UDP flood",
    "DNS reflection",
)  # but not in a sample, where they look like logs and lookups


def _frame(flows: Flows, own: Columns, context: Columns) -> pl.DataFrame:
    ends = {"src": flows.src_lo.copy(), "dst": flows.dst_lo.copy(), "flow": flow_keys(flows), "time": flows.start / 1e6}
    return pl.DataFrame({name: (own | context)[name] for name in WITH_CONTEXT} | ends)


def records_of_packets(packets: Array) -> pl.DataFrame:
    finished = finished_with_context(steps_over(packets))
    return pl.concat(
        _frame(Flows.from_rows(flows_of(entries)), core_of(entries), context) for entries, context in finished
    )


def records_of_flows(rows: Array) -> pl.DataFrame:
    contexts, flows = Contexts(for_a_whole_file=True), Flows.from_rows(rows)
    for window in (step.window for step in steps_over_flows(rows) if step.window):
        contexts.note(window)
    codes = codes_of_rows(conversations_in(rows))
    own = {"duration": flows.end - flows.start, "fwd_packets": flows.packets[:, 0], "bwd_packets": flows.packets[:, 1]}
    return _frame(flows, normalise(own), contexts.of(rows, codes))


def _seen(packets: Array, view: View, inside: Array) -> pl.DataFrame:
    if view in ("both ways", "inbound"):
        return records_of_packets(inbound(packets, inside) if view == "inbound" else packets)
    return records_of_flows(as_exported(packets) if view == "NetFlow" else as_exported(packets, SFLOW_RATE, False))


def _marked(records: pl.DataFrame, attack: Array) -> pl.DataFrame:
    attacking = Table(np.dtype([]), len(attack) + 2)
    attacking.slots(flow_keys(attack), admit=True)
    return records.with_columns(attack=attacking.slots(records["flow"].to_numpy(writable=True)) != NOWHERE)


def _some(rows: pl.DataFrame, family: str, rng: np.random.Generator) -> pl.DataFrame:
    kept = rng.permutation(rows.height)[: ORDINARY_RECORDS if family == BENIGN else ATTACK_RECORDS]
    return rows[np.sort(kept)].select(*WITH_CONTEXT, "attack", family=pl.lit(family))


def _flood_of(situation: Situation, records: pl.DataFrame) -> pl.DataFrame:
    bits = situation.victim.host_bits
    return records.filter("attack", pl.col("dst") // 2**bits == situation.victim.lo >> bits)


def _labelled(
    records: pl.DataFrame, situations: Sequence[Situation], view: View, rng: np.random.Generator
) -> Iterator[pl.DataFrame]:
    for situation in situations:
        network = situation.victim.lo >> 16
        ordinary = records.filter(
            ~pl.col("attack"), (pl.col("dst") // 2**16 == network) | (pl.col("src") // 2**16 == network)
        )
        if situation.attack and (situation.attack.rate <= CHATTER[1] or situation.attack.seconds <= BURST_SECONDS):
            yield _some(_flood_of(situation, records).with_columns(attack=False), BENIGN, rng)
        elif situation.attack:
            yield _some(_flood_of(situation, records), situation.name, rng)
            # Ordinary flows of the flood's own kind share its context, and nothing here tells them from it.
            kinds = records.filter("attack", pl.col("dst") // 2**16 == network)["context_kind"].unique().implode()
            shares_it = pl.col("context_kind").is_in(kinds) & (pl.col("time") > EPOCH + situation.onset - 1)
            yield _some(ordinary.filter(~shares_it), BENIGN, rng)[::3]
        elif view in ("both ways", "NetFlow") or situation.name not in LIKE_REFLECTION:
            yield _some(ordinary, BENIGN, rng)


def _plans(rng: np.random.Generator, view: View, is_training: bool) -> list[Plan]:
    """A slow flood gives a sample too few packets to have a context, and so does one that is spread thin."""
    drawn, plans = Scene(rng).log_uniform, []
    for name in VOLUMETRIC:
        is_faint = view == "sFlow" or name in CARPETS
        bands = [HIGH] if is_faint else [LOW, HIGH]
        bands += [LOW if is_faint else THIN] * THIN_DRAWS * is_training
        may_be_new = name in KNOWN_BY_SHAPE or (name in ALSO_WITH_NO_HISTORY and view != "sFlow")
        plans += [Plan(name, drawn(*rates), may_be_new and rng.random() < 0.4) for rates in bands]
        plans.append(Plan(name, drawn(*CHATTER) / (2 if view == "sFlow" else 1), rng.random() < 0.4))
        plans += [Plan(name, drawn(*BURST), rng.random() < 0.4, BURST_SECONDS)] * (view != "sFlow")
    for name, innocent in INNOCENTS.items():
        slow = (innocent.rates[0] / 20, innocent.rates[0])
        bands = (
            []
            if name in NEITHER
            else [(innocent.rates[0], min(innocent.rates[1], FASTEST_INNOCENT)), *[slow] * (1 + is_training)]
        )
        plans += [Plan(name, drawn(*rates), rng.random() < 0.5) for rates in bands]
    return plans


def simulated(draws: int, is_training: bool, rng: np.random.Generator) -> pl.DataFrame:
    """Each draw has every kind of traffic, each in one of the four views. Draws share nothing, and so no context."""
    jobs, names = [], [*VOLUMETRIC, *INNOCENTS]
    for draw in range(draws):
        for part, view in enumerate(VIEWS):
            its = names[(part + draw) % len(VIEWS) :: len(VIEWS)]
            jobs.append(([plan for plan in _plans(rng, view, is_training) if plan.name in its], view, rng.spawn(1)[0]))

    def played(job: tuple[list[Plan], View, np.random.Generator]) -> pl.DataFrame:
        plans, view, own_rng = job
        made = scenario(plans, own_rng, SECONDS)
        inside = np.array([situation.victim.lo for situation in made.situations], np.uint64)
        records = _marked(_seen(made.packets, view, inside), made.attack)
        return pl.concat(_labelled(records, made.situations, view, own_rng))

    parts = list(track(on_threads(played, jobs), "Simulating records with context", "scenario", len(jobs)))
    quiet = records_of_packets(applications(TRAINED_ON, 40 * draws, rng))
    parts.append(quiet.select(*WITH_CONTEXT, attack=False, family=pl.lit(BENIGN)))
    return pl.concat(parts).with_columns(source=pl.lit(SOURCE))


def laid_over(recordings: Mapping[str, Array], part: str, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """The records of floods on the busiest hosts in one part of the operator's traffic."""
    if part in recordings:
        rows = shifted(recordings[part], EPOCH * 10**6)
        situations, attack = floods_over(rows, rng)
        records = (records_of_packets if rows.dtype == PACKET else records_of_flows)(together([rows, attack]))
        records = _marked(records, attack)
        for situation in situations:
            flood = _some(_flood_of(situation, records), situation.name, rng)
            yield flood.with_columns(source=pl.lit("floods over your traffic"))
