from floodwall.operations.packaging import build_bento
from floodwall.stages.artifacts import Artifacts
from floodwall.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Build the champion's Bento."""
    Artifacts(workspace).write_facts("package", build_bento(workspace))
