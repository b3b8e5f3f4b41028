from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.experiments import in_experiment
from floodwall.pipeline.packaging import build_bento
from floodwall.runtime.registry import Registry
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Build the champion's Bento. It goes into the registry, so an experiment builds none."""
    registry = Registry.of(workspace)
    wanted = not in_experiment() and registry.whole(registry.current() or "")
    Artifacts(workspace).write("package", build_bento(workspace) if wanted else None)
