from floodwall.evaluation.gates import checks, pick_winner
from floodwall.evaluation.probes import reliance
from floodwall.monitoring.reference import reference_sample
from floodwall.runtime.bundle import RECORD_MODEL, Bundle
from floodwall.stages.artifacts import BASELINE, Artifacts
from floodwall.stages.evaluate import exported
from floodwall.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Pick the winner on validation, let the test split pass or fail it, and bundle it.

    This stage succeeds either way, so that the report is written; promotion fails the run.
    """
    params, artifacts = workspace.params, Artifacts(workspace)
    evaluated, data = artifacts.facts("evaluated"), artifacts.facts("ingested/summary")
    candidates = {name: figures["validation"] for name, figures in evaluated.items() if name != BASELINE}
    winner = pick_winner(candidates, {name: evaluated[name]["size_bytes"] for name in candidates}, params.gate)
    tables = {
        name: [check.row() for check in checks(figures["test"], params.gate)] for name, figures in evaluated.items()
    }

    model, threshold, validation = (
        exported(artifacts, winner),
        evaluated[winner]["threshold"],
        artifacts.split("validation"),
    )
    manifest = {
        "name": winner,
        "features": model.features,
        "threshold": threshold,
        "meter": data["meter"],
        "data": {key: data[key] for key in ("simulated", "hash", "distinct", "groups")},
        "training": artifacts.facts(f"models/{winner}/notes"),
    }
    bundle = Bundle.of(manifest, {RECORD_MODEL: model.graph})
    bundle.save(artifacts.path("gated/bundle"))
    artifacts.write_table("gated/reference", reference_sample(validation, model))
    verdict = {
        "winner": winner,
        "version": bundle.version,
        "passed": all(row["passed"] for row in tables[winner]),
        "checks": tables,
        "reliance": reliance(model, threshold, artifacts.split("train"), validation, params.seed),
    }
    artifacts.write_facts("gated/verdict", verdict)
