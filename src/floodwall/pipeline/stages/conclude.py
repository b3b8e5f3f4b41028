from floodwall.learning.evaluation.verdict import Verdict
from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.experiments import in_experiment
from floodwall.support.errors import GateError
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Fail the run if the winner failed a gate, now that the report is written."""
    artifacts = Artifacts(workspace)
    verdict = artifacts.read("gated/verdict", Verdict)
    if verdict.passed:
        return
    lines = [f"The best model, {verdict.winner}, fails its gates, so nothing was promoted.", *map(str, verdict.advice)]
    rows = ", and build/gated/failed_rows.csv for the rows" if artifacts.path("gated/failed_rows.csv").exists() else ""
    message = "\n".join([*lines, f"See reports/index.html{rows}."])
    if not in_experiment():
        raise GateError(message)
    say(message)  # DVC records only an experiment that succeeds
