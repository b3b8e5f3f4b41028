from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.exporting import export
from floodwall.pipeline.artifacts import BASELINE, Artifacts
from floodwall.records.columns import take
from floodwall.support.progress import say
from floodwall.support.startup import keep_freed_memory
from floodwall.workspace.folder import Workspace

CHECKED_ROWS = 20_000


def run(workspace: Workspace, name: str) -> None:
    """Fit one detector on the hybrid set, or the baseline forest on real rows alone, and export it."""
    keep_freed_memory()
    params, artifacts = workspace.params, Artifacts(workspace)
    features = artifacts.features()
    say(f"Fitting {name} on {len(features)} features")
    if name == BASELINE:
        clean = artifacts.split("train")
        detector = contract.train(
            "forest", params.baseline, clean.frame.with_columns(weight=1.0), features, params.seed
        )
    else:
        detector = contract.train(name, params.detectors[name], artifacts.table("hybrid"), features, params.seed)

    model, agreement = export(detector, take(artifacts.split("validation").columns, slice(CHECKED_ROWS)))
    namer = detector.fitted.namer
    artifacts.write(
        f"models/{name}/notes",
        {**detector.fitted.notes, "export_agreement": agreement, "families": namer and namer.families},
    )
    artifacts.write_graph(f"models/{name}/model", model.graph)
    if namer:
        artifacts.write_graph(f"models/{name}/family", namer.export().SerializeToString())
