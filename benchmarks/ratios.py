"""Every race against a peer, as one table."""

from benchmarks import exports, live, packets, scoring
from benchmarks.rig import Rig
from experiments.lab import Table, table
from floodwall.support.progress import say

RACES = (
    *(scoring.batch, scoring.file, scoring.http),
    *(packets.ordinary_packets, packets.spoofed_packets),
    *(exports.decoding, live.daemon),
)


def run(rig: Rig) -> list[Table]:
    rows = []
    for race in (race for races in RACES if rig.only in races.__name__ for race in races(rig)):
        say(f"{race.work}: {race.ours} against {race.theirs}, {race.ratio:.1f} times")
        rig.require(race.ratio >= (race.must or 0), f"{race.must or 0:.2g} times {race.peer} for {race.work}")
        rows.append(
            [race.work, race.peer, race.ours, race.theirs, f"{race.ratio:.2f}x", race.must and f"{race.must:.2g}x"]
        )
    headings = ("Work", "Peer", "Floodwall", "The peer", "Ratio", "Target")
    return [table("Beside the peers", headings, rows)]
