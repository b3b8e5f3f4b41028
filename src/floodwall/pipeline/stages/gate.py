import polars as pl

from floodwall.learning.context.results import InContext
from floodwall.learning.datasets.applications import can_go_with, unseen
from floodwall.learning.datasets.summary import DataSummary
from floodwall.learning.evaluation import advice
from floodwall.learning.evaluation.figures import Evaluated, Figures
from floodwall.learning.evaluation.gates import Check, checks, pick_winner
from floodwall.learning.evaluation.reference import reference_sample, usual_record
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.learning.evaluation.verdict import Verdict
from floodwall.learning.incidents.results import Contest
from floodwall.pipeline.artifacts import BASELINE, Artifacts
from floodwall.pipeline.stages.evaluate import exported, trial_on
from floodwall.runtime.bundle import CONTEXT_MODEL, FAMILY_MODEL, RECORD_MODEL, VICTIM_MODEL, Bundle
from floodwall.runtime.manifest import Lineage, Manifest, TrainingData, VictimModel
from floodwall.support.output import writing_frames
from floodwall.workspace.folder import Workspace


def _bundle(workspace: Workspace, winner: str, evaluated: Evaluated, in_context: InContext | None) -> Bundle:
    artifacts = Artifacts(workspace)
    data, model = artifacts.read("ingested/summary", DataSummary), exported(artifacts, winner)
    notes = artifacts.read(f"models/{winner}/notes", dict)
    manifest = Manifest(
        name=winner,
        features=list(model.features),
        threshold=evaluated.threshold,
        meter=data.meter,
        data=TrainingData(data.simulated, data.hash, data.distinct, data.groups),
        victim=artifacts.read("victim/notes", VictimModel),
        operating_curve=evaluated.test.curve,
        training=notes,
        lineage=Lineage(evaluated.test.numbers(), data.hash),
        families=notes["families"],
        usual=usual_record(artifacts.split("validation"), model, evaluated.threshold),
        context=in_context.for_the_manifest() if in_context else None,
    )
    graphs = {RECORD_MODEL: model.graph}
    if manifest.victim.features:
        graphs[VICTIM_MODEL] = artifacts.graph("victim/model")
    if in_context:
        graphs[CONTEXT_MODEL] = artifacts.graph("context/model")
    if manifest.families:
        graphs[FAMILY_MODEL] = artifacts.graph(f"models/{winner}/family")
    return Bundle(manifest, graphs)


def _by_target(workspace: Workspace, bundle: Bundle) -> dict[float, Figures]:
    """The validation figures that other values of threshold.target_fpr would give."""
    settings, trial, figures = workspace.params.threshold, trial_on(workspace, "validation"), {}
    scores = bundle.model.score(trial.real.columns)
    for target in (min(settings.target_fpr * factor, 0.99) for factor in advice.TARGET_FACTORS):
        threshold, _ = set_threshold(scores, trial.real, settings.model_copy(update={"target_fpr": target}))
        figures[target] = trial.run(bundle.model.score, threshold)
    return figures


def _explain(workspace: Workspace, bundle: Bundle, failed: list[Check], test: Figures) -> list[advice.Advice]:
    """Also write out the rows that each gate failed on."""
    if not failed:
        return []
    errors = trial_on(workspace, "test").errors(bundle.model.score, bundle.threshold)
    with writing_frames(workspace.build / "gated" / "failed_rows.csv") as writer:
        for check in failed:
            writer.write(advice.rows_behind(check, test, errors).select(pl.lit(check.title).alias("gate"), pl.all()))
    by_target = _by_target(workspace, bundle)
    return [advice.on_records(check, test, errors, by_target, workspace.params) for check in failed]


def _on_what_training_never_met(workspace: Workspace, bundle: Bundle) -> list[Check]:
    """Only the winner is put to these, so they cannot pick it either."""
    params, model = workspace.params, bundle.model
    trial = trial_on(workspace, "test")
    second = trial.second_attack(model.score, bundle.threshold)
    found = [Check("second_recall", second.value or 0, params.gate.second_recall)]
    if bundle.manifest.meter == "java" and can_go_with(trial.real):
        flagged = model.score(unseen(params.seed)) > bundle.threshold
        found.append(Check("unseen_fpr", float(flagged.mean()), params.gate.unseen_fpr))
    return found


def run(workspace: Workspace) -> None:
    """Pick the winner on validation, let the test split pass or fail it, and bundle it.

    This stage succeeds either way, so that the metrics and the report are written. The last stage fails the run.
    """
    params, artifacts = workspace.params, Artifacts(workspace)
    evaluated = artifacts.read("evaluated", dict[str, Evaluated])
    winner = pick_winner({name: one.validation for name, one in evaluated.items() if name != BASELINE}, params.gate)
    in_context = artifacts.read("context/results", list[InContext])
    bundle = _bundle(workspace, winner, evaluated[winner], in_context[0] if in_context else None)
    bundle.save(artifacts.path("gated/bundle"))
    references = [reference_sample(artifacts.split("validation"), bundle.model)]
    references += [artifacts.table("context/reference") for _ in in_context]
    artifacts.write_table("gated/reference", pl.concat(references, how="diagonal_relaxed"))

    tables = {name: checks(one.test, params.gate) for name, one in evaluated.items()}
    told = _explain(workspace, bundle, [check for check in tables[winner] if not check.passed], evaluated[winner].test)
    further = _on_what_training_never_met(workspace, bundle)
    further += [check for results in in_context for check in results.checks(params.gate.context)]
    tables[winner] += further
    told += [advice.on_further(check) for check in further if not check.passed]
    contest = artifacts.read("victim/contest", Contest)
    tables[winner] += (on_incidents := contest.checks(params.gate))
    told += [advice.on_incidents(check, contest) for check in on_incidents if not check.passed]
    artifacts.write("gated/verdict", Verdict(winner, bundle.version, tables, contest, told, *in_context))
