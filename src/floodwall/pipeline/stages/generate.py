from dataclasses import replace

import polars as pl

from floodwall.learning.datasets.labelled import SPLITS
from floodwall.learning.synthesis.fidelity import Fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.learning.synthesis.telling import beside_controls
from floodwall.pipeline.artifacts import Artifacts
from floodwall.records.columns import take
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Fit the generator to the training attacks, and draw separate rows for each split."""
    params, artifacts = workspace.params, Artifacts(workspace)
    train, checkpoints = artifacts.split("train"), workspace.state / "checkpoints"
    if params.generate.half_synthetic:
        benign = synthesise(train.benign, params.generate.rows, params.generate, params.seed, checkpoints)
        artifacts.write_table("generated/benign", pl.DataFrame(benign))
    drawn = synthesise(train.attacks, params.generate.rows * len(SPLITS), params.generate, params.seed, checkpoints)
    for at, name in enumerate(SPLITS):
        artifacts.write_table(f"generated/{name}", pl.DataFrame(take(drawn, slice(at, None, len(SPLITS)))))

    held_out = artifacts.split("validation").attacks
    summary = replace(
        Fidelity.of(held_out, drawn), told_apart=beside_controls(train.attacks, held_out, drawn, params.seed)
    )
    artifacts.write("generated/summary", summary)
    say(f"Fidelity is {summary.fidelity:.3f}, and {summary.possible_share:.1%} of generated rows are possible.")
