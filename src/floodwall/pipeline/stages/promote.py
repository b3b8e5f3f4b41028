import subprocess
from dataclasses import replace
from importlib.metadata import version

from floodwall.detection.judges import judge_of
from floodwall.learning.context.results import trial_in_context
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.datasets.summary import DataSummary
from floodwall.learning.evaluation.figures import Evaluated, Figures
from floodwall.learning.evaluation.gates import regressions
from floodwall.learning.evaluation.verdict import Verdict
from floodwall.learning.incidents.cases import Case, Cases
from floodwall.learning.incidents.outcomes import figures_of, outcomes_of
from floodwall.learning.incidents.results import shortfalls
from floodwall.learning.synthesis.fidelity import Fidelity
from floodwall.monitoring.history import cases
from floodwall.monitoring.history.database import Database
from floodwall.pipeline.artifacts import BASELINE, Artifacts
from floodwall.pipeline.decision import Decision, decision_path
from floodwall.pipeline.experiments import in_experiment
from floodwall.pipeline.stages.evaluate import trial_on
from floodwall.records.columns import columns_of
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.support.files import write_json
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import GATE_METRICS


def _commit(workspace: Workspace) -> str | None:
    if not (workspace.root / ".git").exists():
        return None
    described = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(described, cwd=workspace.root, capture_output=True, text=True).stdout.strip() or None


def _store(workspace: Workspace, bundle: Bundle) -> None:
    """With what only this moment knows, and so cannot be in a stage's cached output."""
    commit, lineage = _commit(workspace), bundle.manifest.lineage
    gate_metrics = {metric: lineage.metrics[metric] for metric in GATE_METRICS}
    lineage = replace(
        lineage,
        commit=commit,
        floodwall=version("floodwall"),
        params=workspace.params.model_dump(
            mode="json", exclude={"serve", "drift", "operations", "dask", "actions", "watch"}
        ),
        summary={"data_hash": lineage.data_hash, "commit": commit or "none", **gate_metrics},
    )
    Registry.of(workspace).store(bundle.changed(lineage=lineage), workspace.build / "gated" / "reference.parquet")


def _measure(champion: Bundle, workspace: Workspace, split: str) -> Figures | None:
    """The champion on this run's rows, if it can read them."""
    trial, data = trial_on(workspace, split), Artifacts(workspace).read("ingested/summary", DataSummary)
    if data.meter != champion.manifest.meter or not set(champion.extra) <= set(trial.real.columns):
        return None
    return trial.run(champion.model.score, champion.threshold)


def worse_on_incidents(workspace: Workspace, winner: Bundle, champion: Bundle) -> list[str]:
    if not winner.manifest.victim.features and not champion.manifest.victim.features:
        return []  # the rule judges for both
    artifacts = Artifacts(workspace)
    played = Cases(artifacts.read("victim/validation", list[Case]), artifacts.table("victim/validation"))
    mine, theirs = (figures_of(outcomes_of(judge_of(bundle), played)) for bundle in (winner, champion))
    if mine["false_incidents"] <= workspace.params.gate.false_incidents < theirs["false_incidents"]:
        return []  # a champion that raises false alarms may owe its catches to that
    return shortfalls(mine, theirs, "the champion's", workspace.params.promote.incident_tolerance)


def _worse_in_context(workspace: Workspace, champion: Bundle) -> list[str]:
    params, artifacts, theirs = workspace.params, Artifacts(workspace), champion.manifest.context
    if not (mine := artifacts.read("gated/verdict", Verdict).in_context) or not theirs or not champion.context_model:
        return []
    rows, generated = Labelled(artifacts.table("context/validation")), columns_of(artifacts.table("context/generated"))
    defending = trial_in_context(rows, generated, mine.features, params).run(
        champion.context_model.score, theirs.threshold
    )
    worse = regressions(mine.evaluated.validation, defending, params.promote.tolerance, params.gate.context)
    return [f"with context, {text[0].lower()}{text[1:]}" for text in worse]


def _objections(workspace: Workspace, winner: Bundle, validation: Figures) -> list[str]:
    """Why the winner should not replace the champion."""
    params, registry = workspace.params, Registry.of(workspace)
    if missed := cases.missed_by(winner, Database(workspace.history)):  # one may have been confirmed during the run
        return [missed]
    if (champion := registry.newest_whole()) is None:
        return []
    if winner.behaviour == champion.behaviour:
        return ["it is the same model"]
    if registry.was_rolled_back(winner):
        return ["it was rolled back before"]
    if winner.simulated and not champion.simulated:
        return ["it was trained on simulated data, and the champion was not"]
    defending = _measure(champion, workspace, "validation") if winner.simulated == champion.simulated else None
    on_records = regressions(validation, defending, params.promote.tolerance, params.gate) if defending else []
    return on_records + _worse_in_context(workspace, champion) + worse_on_incidents(workspace, winner, champion)


def _decide(workspace: Workspace, verdict: Verdict, winner: Bundle, validation: Figures) -> str:
    """Act on the registry, and say what was done."""
    registry = Registry.of(workspace)
    if not verdict.passed:
        return "fails its gates and is not promoted"
    if in_experiment():
        return "passes its gates. This is an experiment, so the registry is untouched"
    if winner.version == registry.current() and not registry.whole(winner.version):
        _store(workspace, winner)
        return "passes its gates, and its corrupt copy in the registry is replaced"
    objections = _objections(workspace, winner, validation)
    if workspace.params.promote.automatic and not objections:
        _store(workspace, winner)
        registry.promote(winner.version)
        return "passes its gates and is the new champion"
    if workspace.params.promote.automatic or winner.version in registry.past_champions():
        return f"passes its gates and is not promoted: {'; '.join(objections) or 'it has been the champion before'}"
    _store(workspace, winner)
    doubts = f", though {'; '.join(objections)}" if objections else ""
    return f"passes its gates and is kept as a candidate{doubts}. `floodwall promote {winner.version}` ships it"


def _described(bundle: Bundle, test: Figures | None) -> dict[str, object]:
    about = {"name": bundle.manifest.name, "version": bundle.version, "simulated": bundle.simulated}
    return {**about, "threshold": bundle.threshold, **(test.numbers() if test else {})}


def _write_metrics(workspace: Workspace, verdict: Verdict, winner: Bundle, evaluated: dict[str, Evaluated]) -> None:
    """The winner, the model that is champion now, and every detector, on this run's test split."""
    champion, test = Registry.of(workspace).newest_whole(), evaluated[verdict.winner].test
    serving = None
    if champion:
        serving = _described(
            champion, test if champion.version == winner.version else _measure(champion, workspace, "test")
        )
    gate_figures = {
        name: {metric: one.test.value(metric) for metric in GATE_METRICS} for name, one in evaluated.items()
    }
    generator = Artifacts(workspace).read("generated/summary", Fidelity)
    alone = [check for check in verdict.checks[verdict.winner] if not check.with_context]
    further = {check.metric: check.value for check in alone if check.metric in ("second_recall", "unseen_fpr")}
    metrics = {
        "winner": {"passed": verdict.passed, **_described(winner, test), **further},
        "with_context": verdict.in_context.numbers if verdict.in_context else None,
        "champion": serving,
        "incidents": {check.metric: check.value for check in verdict.checks[verdict.winner] if check.is_of_incidents}
        | {"judge": verdict.incidents.winner},
        "generator": {
            "fidelity": generator.fidelity,
            "correlation_error": generator.correlation_error,
            "possible_share": generator.possible_share,
            "told_apart": generator.told_apart["the generator"],
        },
        BASELINE: gate_figures.pop(BASELINE),
        "candidates": gate_figures,
    }
    write_json(workspace.reports / "metrics.json", metrics)


def run(workspace: Workspace) -> None:
    """Make the winner the champion or a candidate, if it has earned that, and write the metrics either way."""
    artifacts, registry = Artifacts(workspace), Registry.of(workspace)
    verdict, evaluated = artifacts.read("gated/verdict", Verdict), artifacts.read("evaluated", dict[str, Evaluated])
    winner = Bundle.open(artifacts.path("gated/bundle"))
    outcome = _decide(workspace, verdict, winner, evaluated[verdict.winner].validation)
    text = f"{verdict.winner} {winner.version} {outcome}."
    _write_metrics(workspace, verdict, winner, evaluated)
    stored = winner.version if registry.whole(winner.version) else None
    write_json(decision_path(workspace), Decision(registry.current(), text, stored))
    say(text)
