import polars as pl

from floodwall.learning.datasets.windows import simulated_rows, with_drawn_opinions
from floodwall.learning.detectors.shared.exporting import export
from floodwall.learning.detectors.shared.victim import fit_victim_model
from floodwall.pipeline.artifacts import Artifacts
from floodwall.runtime.manifest import VictimModel
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Fit the model that judges destinations, on simulated scenarios and on any captures."""
    params, artifacts = workspace.params, Artifacts(workspace)
    simulated, captured = simulated_rows(params.victim.scenarios, params.seed), artifacts.table("windows")
    rows = with_drawn_opinions(pl.concat([simulated, captured.drop("file")], how="diagonal"), params.seed)
    model, agreement = export(
        fit_victim_model(rows, params.seed), {name: rows[name].to_numpy() for name in rows.columns}
    )
    notes = VictimModel(
        list(model.features),
        simulated=captured.is_empty(),
        simulated_rows=simulated.height,
        captured_rows=dict(captured["file"].value_counts().sort("file").rows()),
        export_agreement=agreement,
    )
    artifacts.write("victim/notes", notes)
    artifacts.write_graph("victim/model", model.graph)
