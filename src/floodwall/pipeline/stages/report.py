from datetime import UTC, datetime

import polars as pl

from floodwall.learning.datasets.summary import DataSummary
from floodwall.learning.evaluation.controls import Controls
from floodwall.learning.evaluation.figures import Evaluated
from floodwall.learning.evaluation.findings import Validation
from floodwall.learning.evaluation.probes import naming_matrix, reliance, speed
from floodwall.learning.evaluation.study import run_study
from floodwall.learning.evaluation.verdict import Verdict
from floodwall.learning.synthesis.fidelity import Fidelity
from floodwall.pipeline.artifacts import BASELINE, Artifacts
from floodwall.pipeline.stages.evaluate import exported
from floodwall.reports.run import Run, render
from floodwall.runtime.bundle import Bundle
from floodwall.support.files import write_text
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Make the studies that only the run's page shows, and write it and the tables behind `dvc plots`."""
    params, artifacts = workspace.params, Artifacts(workspace)
    verdict, evaluated = artifacts.read("gated/verdict", Verdict), artifacts.read("evaluated", dict[str, Evaluated])
    bundle, validation = Bundle.open(artifacts.path("gated/bundle")), artifacts.split("validation")
    validated = [artifacts.read(f"validated/{what}", dict[str, Validation]) for what in ("ingested", "synthetic")]
    facts = Run(
        written=datetime.now(UTC),
        source=params.data.source,
        verdict=verdict,
        models=evaluated,
        speeds={name: speed(exported(artifacts, name), validation) for name in evaluated},
        data=artifacts.read("ingested/summary", DataSummary),
        validated=validated[0] | validated[1],
        generator=artifacts.read("generated/summary", Fidelity),
        controls=artifacts.read("controls", Controls),
        reliance=reliance(bundle.model, bundle.threshold, artifacts.split("train"), validation, params.seed),
        naming=naming_matrix(bundle, artifacts.split("test")),
        study=run_study(workspace, bundle),
        features=artifacts.features(),
        real=validation.attacks,
        generated=artifacts.generated("validation"),
    )
    write_text(workspace.reports / "index.html", render(facts))
    for role, name in (("winner", verdict.winner), (BASELINE, BASELINE)):
        test = evaluated[name].test
        for plot, points in (("roc", test.curve), ("budget", test.recall_by_budget)):
            write_text(workspace.reports / "plots" / f"{plot}_{role}.csv", pl.DataFrame(points).write_csv())
