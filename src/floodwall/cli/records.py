"""Commands that read a file of records."""

import json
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
    from floodwall.operations.scoring import score_file
    from floodwall.progress import say
    from floodwall.runtime.scorer import VERDICTS

    workspace = Workspace.find()
    bundle = workspace.registry.champion()
    counts = score_file(workspace, bundle, file, output)
    found = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS)
    say(f"{found}, by model {bundle.version}{' (trained on simulated data)' * bundle.simulated}. Wrote {output}.")
