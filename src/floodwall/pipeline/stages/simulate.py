from floodwall.pipeline.artifacts import Artifacts
from floodwall.simulation.demo import demo_records
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Make the demo's records from simulated packets."""
    params = workspace.params
    records = demo_records(params.simulate.conversations, params.simulate.attacks, params.seed)
    Artifacts(workspace).write_table("simulated/records", records)
