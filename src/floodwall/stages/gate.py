from floodwall.evaluation.gates import checks, incident_checks, pick_winner
from floodwall.evaluation.probes import naming_matrix, reliance
from floodwall.evaluation.scenarios import can_vouch, try_scenarios
from floodwall.files import read_json
from floodwall.monitoring.reference import reference_sample
from floodwall.runtime.bundle import FAMILY_MODEL, RECORD_MODEL, VICTIM_MODEL, Bundle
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
    speeds = {name: timed["rows_per_second"] for name, timed in read_json(workspace.reports / "timings.json").items()}
    winner = pick_winner(candidates, speeds, params.gate)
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
        "victim": artifacts.facts("victim/notes")
        | {"uses_record_model": data["meter"] == "java" and can_vouch(model, threshold, params.seed)},
        "operating_curve": evaluated[winner]["test"]["curve"],
        "training": artifacts.facts(f"models/{winner}/notes"),
    }
    graphs = {RECORD_MODEL: model.graph, VICTIM_MODEL: artifacts.graph("victim/model")}
    if families := manifest["training"]["families"]:
        manifest["families"], graphs[FAMILY_MODEL] = (
            families,
            artifacts.graph(f"models/{winner}/family"),
        )
    bundle = Bundle.of(manifest, graphs)
    incidents = try_scenarios(bundle, params.gate.scenarios, params.detect.hold_seconds, params.seed)
    tables[winner] += [check.row() for check in incident_checks(incidents, params.gate)]
    bundle.save(artifacts.path("gated/bundle"))
    artifacts.write_table("gated/reference", reference_sample(validation, model))
    verdict = {
        "winner": winner,
        "version": bundle.version,
        "passed": all(row["passed"] for row in tables[winner]),
        "checks": tables,
        "incidents": incidents | {"uses_record_model": manifest["victim"]["uses_record_model"]},
        "naming": naming_matrix(bundle, artifacts.split("test")),
        "reliance": reliance(model, threshold, artifacts.split("train"), validation, params.seed),
    }
    artifacts.write_facts("gated/verdict", verdict)
