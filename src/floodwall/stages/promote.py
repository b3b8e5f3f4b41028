import subprocess
from importlib.metadata import version
from typing import Any

from floodwall.errors import GateError
from floodwall.evaluation.gates import regressions
from floodwall.evaluation.trial import Figures
from floodwall.files import write_json
from floodwall.params import GATE_METRICS
from floodwall.progress import say
from floodwall.runtime.bundle import Bundle
from floodwall.stages.artifacts import BASELINE, Artifacts
from floodwall.stages.evaluate import trial_on
from floodwall.workspace import Workspace


def _commit(workspace: Workspace) -> str | None:
    if not (workspace.root / ".git").exists():
        return None
    described = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(described, cwd=workspace.root, capture_output=True, text=True).stdout.strip() or None


def _with_lineage(bundle: Bundle, workspace: Workspace, test: Figures) -> Bundle:
    commit, data_hash = _commit(workspace), bundle.manifest["data"]["hash"]
    lineage = {
        "data_hash": data_hash,
        "commit": commit,
        "floodwall": version("floodwall"),
        "params": workspace.params.model_dump(mode="json", exclude={"serve", "drift", "operations", "dask"}),
        "metrics": _numbers(test),
        "summary": {"data_hash": data_hash, "commit": commit or "none", **{key: test[key] for key in GATE_METRICS}},
    }
    return Bundle(bundle.manifest | {"lineage": lineage}, bundle.graphs)


def _numbers(figures: Figures) -> dict[str, float | None]:
    return {name: value for name, value in figures.items() if not isinstance(value, dict | list)}


def _measure(champion: Bundle, workspace: Workspace, split: str) -> Figures | None:
    """The champion on this run's rows, if it can read them."""
    trial, meter = trial_on(workspace, split), Artifacts(workspace).facts("ingested/summary")["meter"]
    if meter != champion.manifest["meter"] or not set(champion.extra) <= set(trial.real.columns):
        return None
    return trial.run(champion.model.score, champion.threshold)


def _why_not(challenger: Bundle, validation: Figures, champion: Bundle | None, workspace: Workspace) -> list[str]:
    params = workspace.params
    if champion is None or (challenger.version == workspace.registry.current() != champion.version):
        return []  # there is no champion, or this is a whole copy of a corrupt one
    if challenger.version == champion.version:
        return ["it is the same model"]
    if workspace.registry.was_rolled_back(challenger.version):
        return ["it was rolled back before"]
    if challenger.simulated != champion.simulated:
        return ["it was trained on simulated data, and the champion was not"] if challenger.simulated else []
    defending = _measure(champion, workspace, "validation")
    return regressions(validation, defending, params.promote.tolerance, params.gate) if defending else []


def _write_metrics(workspace: Workspace, champion: Bundle | None) -> None:
    """The model that is champion now, and every candidate, on this run's test split."""
    artifacts = Artifacts(workspace)
    evaluated, verdict = artifacts.facts("evaluated"), artifacts.facts("gated/verdict")
    serving: dict[str, Any] | None = None
    if champion:
        won = champion.version == verdict["version"]
        test = evaluated[verdict["winner"]]["test"] if won else _measure(champion, workspace, "test") or {}
        serving = {
            "name": champion.manifest["name"],
            "version": champion.version,
            "simulated": champion.simulated,
            "threshold": champion.threshold,
            **_numbers(test),
        }
    generator = artifacts.facts("generated/summary")
    metrics = {
        "champion": serving,
        "winner": {"name": verdict["winner"], "passed": verdict["passed"]},
        "incidents": _numbers(verdict["incidents"]),
        "generator": _numbers(generator),
        "candidates": {
            name: {key: figures["test"][key] for key in GATE_METRICS}
            for name, figures in evaluated.items()
            if name != BASELINE
        },
        BASELINE: {key: evaluated[BASELINE]["test"][key] for key in GATE_METRICS},
    }
    write_json(workspace.reports / "metrics.json", metrics)


def run(workspace: Workspace) -> None:
    """Make the winner the champion, if it passed its gates and is no worse than the champion."""
    artifacts, registry = Artifacts(workspace), workspace.registry
    champion = registry.newest_whole()
    verdict, challenger = artifacts.facts("gated/verdict"), Bundle.open(artifacts.path("gated/bundle"))
    name = verdict["winner"]
    if not verdict["passed"]:
        _write_metrics(workspace, champion)
        failed = [row for row in verdict["checks"][name] if not row["passed"]]
        reasons = "; ".join(f"{row['gate']} is {row['measured']} and must be {row['needs']}" for row in failed)
        raise GateError(
            f"The best model, {name}, fails its gates: {reasons}. Nothing was promoted. See reports/index.html."
        )

    figures = artifacts.facts("evaluated")[name]
    if not (objections := _why_not(challenger, figures["validation"], champion, workspace)):
        champion = _with_lineage(challenger, workspace, figures["test"])
        registry.promote(champion, artifacts.path("gated/reference.parquet"))
    _write_metrics(workspace, champion)
    outcome = f"is not promoted: {'; '.join(objections)}" if objections else "is the new champion"
    decision = f"{name} {challenger.version} passes its gates and {outcome}."
    write_json(registry.home / "decision.json", {"champion": registry.current(), "decision": decision})
    say(decision)
