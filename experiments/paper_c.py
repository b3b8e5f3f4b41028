"""Cecchetto, Conte and Napoli, "Detection of DDoS Attacks with Gaussian Mixture Model"."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from experiments.as_published import STANDARDISED, eighty_twenty, judged, raw_rows
from experiments.lab import Lab, comparison, table
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evaluation.probes import confusion
from floodwall.learning.evaluation.resampling import cross_validate
from floodwall.learning.features.prepare import PrepareSettings, fit_preparation
from floodwall.learning.features.selection import choose_features
from floodwall.records.columns import matrix
from floodwall.records.labels import BENIGN
from floodwall.records.schema import CORE, Array, Columns
from floodwall.reports.page import line
from floodwall.runtime.model import Model
from floodwall.workspace.params import SelectParams

# Min-max scaling comes first in the paper, but changes neither a forest's importances nor the standardised values.
PREPARED = STANDARDISED | {"pca": 3}
AS_PUBLISHED = PREPARED | {"max_rows": None, "ridge": 1e-6, "attack_sizes": [5], "benign_sizes": [3]}
SIZES = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64]
FOLDS = 5


def _fit(lab: Lab, rows: Labelled, settings: Mapping[str, Any]) -> contract.Detector:
    features = choose_features(rows.columns, rows.attack, SelectParams(method="forest", k=1, columns=[]), lab.seed)
    return contract.train("mixture", settings, rows.frame, features, lab.seed)


def _flagging(detector: contract.Detector) -> Callable[[Columns], Array]:
    return lambda columns: detector.score(columns) > 0.5


def _naming(lab: Lab, train: Labelled, test: Labelled) -> dict[str, dict[str, int]]:
    detector = contract.train("mixture", {"by_family": True}, train.frame.with_columns(weight=1.0), CORE, lab.seed)
    namer = detector.fitted.namer
    assert namer
    named = np.array(namer.families)[Model(namer.export().SerializeToString(), CORE).output(test.columns).astype(int)]
    return confusion(test.frame["family"], pl.Series(np.where(detector.score(test.columns) > 0.5, named, BENIGN)))


def _charts(detector: contract.Detector, train: Labelled) -> list[dict[str, Any]]:
    curves = [
        {
            "title": f"BIC, {name}",
            "traces": [line(name, bic, bic.values(), mode="lines+markers")],
            "x": "components",
            "y": "BIC",
        }
        for name, bic in detector.fitted.notes["bic"].items()
    ]
    x = matrix(train.columns, detector.features)
    points, attack = (
        fit_preparation(x, PrepareSettings.model_validate(PREPARED))(x)[:1500].round(3),
        train.attack[:1500],
    )
    scatters = [
        {
            "title": f"Components {first + 1} and {second + 1}",
            "traces": [
                line(
                    name,
                    points[rows, first].tolist(),
                    points[rows, second].tolist(),
                    mode="markers",
                    marker={"size": 4},
                )
                for name, rows in (("benign", ~attack), ("attack", attack))
            ],
            "xaxis": {"range": np.quantile(points[:, first], [0.002, 0.99]).tolist()},
            "yaxis": {"range": np.quantile(points[:, second], [0.002, 0.99]).tolist()},
        }
        for first, second in ((0, 1), (0, 2), (1, 2))
    ]
    return curves + scatters


def run(lab: Lab) -> None:
    rows = raw_rows(lab, lab.data("flows/cicddos2019"))
    train, test = eighty_twenty(rows, lab.seed)
    sizes, folds = SIZES[: lab.scaled(len(SIZES))], min(lab.scaled(FOLDS), FOLDS)
    paper = _fit(lab, train, AS_PUBLISHED)
    by_bic = contract.train(
        "mixture", AS_PUBLISHED | {"attack_sizes": sizes, "benign_sizes": sizes}, train.frame, paper.features, lab.seed
    )
    folded = cross_validate(Labelled(rows), lambda inside: _flagging(_fit(lab, inside, AS_PUBLISHED)), folds, lab.seed)

    with lab.floodwall(lab.data("flows/cicddos2019")) as default:
        own_train, own_test = default.split("train"), default.split("test")

    def own_fit(inside: Labelled) -> contract.Detector:
        settings = {"attack_sizes": sizes[::3], "benign_sizes": sizes[::3]} if lab.settings.training < 1 else {}
        return contract.train("mixture", settings, inside.frame.with_columns(weight=1.0), CORE, lab.seed)

    own, own_folded = (
        own_fit(own_train),
        cross_validate(own_train, lambda inside: _flagging(own_fit(inside)), folds, lab.seed),
    )
    fixed, picked, ours = judged(paper, test), judged(by_bic, test), judged(own, own_test)

    def sized(detector: contract.Detector) -> str:
        return "{attack} and {benign}".format(**detector.fitted.notes["components"])

    cells = (
        ("Attacks caught", "tp", 66_361),
        ("Attacks missed", "fn", 295),
        ("Benign flagged", "fp", 292),
        ("Benign passed", "tn", 19_327),
    )
    names = _naming(lab, own_train, own_test)
    tables = [
        comparison(
            "Features and results",
            [
                [
                    "Records",
                    431_371,
                    rows.height,
                    sum(default_rows.frame.height for default_rows in (own_train, own_test)),
                ],
                ["Features selected", 28, len(paper.features), len(CORE)],
                ["Variance in three components", 0.92, sum(paper.fitted.notes["explained_variance"]), None],
                ["Balanced accuracy, with 5 and 3 components", 0.99, fixed["balanced"], None],
                ["Components that BIC picks, attack and benign", "6 and 3", sized(by_bic), sized(own)],
                ["Balanced accuracy, with those", None, picked["balanced"], ours["balanced"]],
                ["Cross-validated balanced accuracy", 0.987, folded.mean, own_folded.mean],
                ["Its deviation over the folds", 0.003, folded.deviation, own_folded.deviation],
            ],
            "The default column is the mixture detector on the logarithms of the normalised core, with no PCA; its "
            "records "
            f"are the training and test splits. Selected here: {', '.join(paper.features)}.",
        ),
        comparison(
            "Confusion matrix",
            [[name, count, fixed["confusion"][key], ours["confusion"][key]] for name, key, count in cells],
        ),
        table(
            "Naming the attack, with a mixture for each family",
            ["True, then called", *next(iter(names.values()))],
            [[name, *called.values()] for name, called in names.items()],
            "The paper proposes this as future work. These are Floodwall's default features.",
        ),
    ]
    lab.save("paper_c", "C. Gaussian mixtures (Cecchetto, Conte and Napoli)", tables, _charts(by_bic, train))
