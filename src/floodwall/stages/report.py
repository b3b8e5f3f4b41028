import polars as pl

from floodwall.files import read_json, write_text
from floodwall.operations.study import run_study
from floodwall.reports.run import Run, render
from floodwall.runtime.bundle import Bundle
from floodwall.stages.artifacts import BASELINE, Artifacts
from floodwall.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Write the run's page, and the tables behind `dvc plots show`."""
    artifacts = Artifacts(workspace)
    verdict, evaluated = artifacts.facts("gated/verdict"), artifacts.facts("evaluated")
    facts = Run(
        verdict=verdict,
        models=evaluated,
        timings=read_json(workspace.reports / "timings.json"),
        data=artifacts.facts("ingested/summary"),
        validated=artifacts.facts("validated/ingested") | artifacts.facts("validated/synthetic"),
        generator=artifacts.facts("generated/summary"),
        study=run_study(workspace, Bundle.open(artifacts.path("gated/bundle"))),
        controls=artifacts.facts("controls"),
        features=artifacts.facts("selected")["features"],
        real=artifacts.split("validation").attacks,
        generated=artifacts.generated("validation"),
    )
    write_text(workspace.reports / "index.html", render(facts))
    for role, name in (("winner", verdict["winner"]), (BASELINE, BASELINE)):
        for plot, key in (("roc", "curve"), ("budget", "recall_by_budget")):
            table = pl.DataFrame(evaluated[name]["test"][key])
            write_text(workspace.reports / "plots" / f"{plot}_{role}.csv", table.write_csv())
