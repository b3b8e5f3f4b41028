"""Commands that read a file of records."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from floodwall.cli.options import AsJson, Output
from floodwall.workspace import Workspace


def inspect(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: AsJson = False) -> None:
    """Show a flow file's dialect, labels and broken rows.

    Example: floodwall inspect monday.csv
    """
    from floodwall.progress import track
    from floodwall.traffic.intake import Tally
    from floodwall.traffic.reader import read_records

    tally = Tally()
    for batch in track(read_records(file, context=("protocol", "label")), "Reading", "batch"):
        tally.add(batch)
    rows, labels = tally.labels.total(), dict(sorted(tally.families({}).items()))
    if as_json:
        written = {label: count for label, count in sorted(tally.labels.items()) if label}
        found = {
            "dialect": tally.dialect,
            "rows": rows,
            "rejected": tally.rejected,
            "labels": labels,
            "written": written,
        }
        print(json.dumps(found, indent=2))
        return
    print(f"{file}: {tally.dialect} dialect, {rows:,} usable rows")
    for label, count in labels.items():
        print(f"{count:>12,}  {label if label.isprintable() else ascii(label)}")
    for reason, count in tally.rejected.most_common():
        print(f"{count:>12,}  rejected: {reason}")


def score(file: Annotated[Path, typer.Argument(metavar="INPUT")], output: Output) -> None:
    """Give each row of a flow file the champion's score and verdict.

    Example: floodwall score monday.csv -o verdicts.csv
    """
    import polars as pl

    from floodwall.progress import say, track
    from floodwall.runtime.output import write_frames
    from floodwall.runtime.scorer import VERDICTS, families, score_batch, verdicts
    from floodwall.traffic.reader import read_records
    from floodwall.traffic.schema import CONTEXT

    bundle = Workspace.find().registry.champion()
    counts: Counter[str] = Counter()

    def scored() -> Iterator[pl.DataFrame]:
        context = [name for name in CONTEXT if name not in ("label", "handshake")]
        for batch in track(read_records(file, bundle.extra, context), "Scoring", "batch"):
            scores = score_batch(bundle, batch)
            frame = verdicts(bundle, scores, batch.reason, families(bundle, batch.columns, scores)).hstack(
                batch.context
            )
            yield frame.with_row_index("row", counts.total())
            counts.update(dict(frame["verdict"].value_counts().rows()))

    write_frames(scored(), output, file)
    found = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS)
    say(f"{found}, by model {bundle.version}{' (trained on simulated data)' * bundle.simulated}. Wrote {output}.")
