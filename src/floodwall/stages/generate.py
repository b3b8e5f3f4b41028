import polars as pl

from floodwall.progress import say
from floodwall.stages.artifacts import Artifacts
from floodwall.synthesis.fidelity import correlation_error, fidelity, fidelity_by_column
from floodwall.synthesis.generate import synthesise
from floodwall.traffic.dataset import SPLITS, take
from floodwall.traffic.identities import possible
from floodwall.workspace import Workspace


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
    summary = {
        "fidelity": fidelity(held_out, drawn),
        "correlation_error": correlation_error(held_out, drawn),
        "possible_share": float(possible(drawn).mean()),
        "by_column": fidelity_by_column(held_out, drawn),
    }
    artifacts.write_facts("generated/summary", summary)
    say(f"Fidelity is {summary['fidelity']:.3f}, and {summary['possible_share']:.1%} of generated rows are possible.")
