import polars as pl

from floodwall.learning.context.dataset import splits_of
from floodwall.learning.context.results import InContext, trial_in_context
from floodwall.learning.context.scenes import SOURCE
from floodwall.learning.datasets import recordings
from floodwall.learning.datasets.labelled import SPLITS, Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.exporting import export
from floodwall.learning.evaluation.figures import Evaluated
from floodwall.learning.evaluation.findings import Validation, require_passing
from floodwall.learning.evaluation.reference import reference_sample, usual_record
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.learning.features.selection import choose_features
from floodwall.learning.recipe import QUICK_MODEL, hybrid_set
from floodwall.pipeline.artifacts import Artifacts
from floodwall.records.columns import SITUATED, take
from floodwall.records.schema import Columns
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import GenerateParams, Params, SelectParams

# With few scenarios, free trees learn each one by heart. These are small, and more traffic never lowers their score.
RISING = ("packets", "sustained", "surge", "flows", "senders", "prefix_packets", "prefix_surge")
TREES = {"leaves": 24, "learning_rate": 0.15, "l2": 20, "rising": [f"context_{name}" for name in RISING]}
GENERATED_ROWS = 5000  # for each split


def _validate(workspace: Workspace, splits: dict[str, Labelled]) -> Validation:
    from floodwall.learning.evaluation.expectations import check  # these two take seconds to load

    result = check(pl.concat(rows.frame for rows in splits.values()), workspace.root / "expectations" / "context.json")
    require_passing("context", result)
    return result


def _generate(train: Labelled, params: Params) -> dict[str, Columns]:
    from floodwall.learning.synthesis.generate import synthesise

    plain = GenerateParams(kind=params.generate.kind, steps=params.context.generator_steps)
    drawn = synthesise(train.attacks, GENERATED_ROWS * len(SPLITS), plain, params.seed)
    return {name: take(drawn, slice(at, None, len(SPLITS))) for at, name in enumerate(SPLITS)}


def run(workspace: Workspace) -> None:
    """The whole recipe again, for records with context: validate, select, generate, harden, train and evaluate."""
    params, artifacts = workspace.params, Artifacts(workspace)
    if not params.context.scenarios:
        artifacts.write("context/results", [])
        return
    recorded = recordings.load(artifacts.path("recorded"))
    real = pl.concat([artifacts.table("recorded/context"), artifacts.cases("context", SITUATED)], how="diagonal")
    splits = splits_of(real, recorded, params.context.scenarios, params.seed)
    train, validation, validated = splits["train"], splits["validation"], _validate(workspace, splits)
    features = choose_features(train.columns, train.attack, SelectParams(), params.seed)
    generated = _generate(train, params)
    settings, own = TREES | {"trees": params.context.trees}, params.model_copy(update={"hybrid": params.context.hybrid})
    rows = hybrid_set(train, generated["train"], None, features, own, TREES | QUICK_MODEL)
    model, _ = export(contract.train("boosted", settings, rows, features, params.seed), validation.columns)

    aim = params.threshold.model_copy(update={"target_fpr": params.context.target_fpr})
    threshold, basis = set_threshold(model.warm().score(validation.columns), validation, aim)
    trials = [trial_in_context(splits[name], generated[name], features, params) for name in ("validation", "test")]
    results = InContext(
        features=features,
        evaluated=Evaluated(
            threshold, basis, len(model.graph), *(trial.run(model.score, threshold) for trial in trials)
        ),
        second_recall=trials[1].second_attack(model.score, threshold),
        usual=usual_record(validation, model, threshold),
        validated=validated,
        real_rows=sum(one.frame.filter(pl.col("source") != SOURCE).height for one in splits.values()),
    )
    artifacts.write("context/results", [results])
    artifacts.write_graph("context/model", model.graph)
    artifacts.write_table("context/validation", validation.frame)
    artifacts.write_table("context/generated", pl.DataFrame(generated["validation"]))
    artifacts.write_table("context/reference", reference_sample(validation, model))
    test = results.evaluated.test
    say(f"With context, recall is {test.value('recall'):.4f} at {test.value('fpr'):.2%} false positives.")
