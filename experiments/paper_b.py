"""Sukumar et al., "Adversarial Debiasing of Machine Learning Models for Enhanced Network Security"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from experiments.as_published import STANDARDISED, eighty_twenty, judged, raw_rows
from experiments.lab import Lab, comparison
from experiments.measures import cosine_similarity
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.synthesis.fidelity import correlation_error, fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.learning.synthesis.mixing import half_synthetic
from floodwall.records.columns import size, take
from floodwall.records.schema import Columns
from floodwall.reports.page import line
from floodwall.workspace.params import DebiasParams, GenerateParams

FEATURES = (
    *("duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "fwd_len_max", "fwd_len_min", "fwd_len_std"),
    *("bwd_len_min", "flow_bytes_per_s", "flow_packets_per_s", "iat_mean", "iat_std", "iat_max", "flow_iat_min"),
    *(f"{side}_iat_{stat}" for side in ("fwd", "bwd") for stat in ("total", "max", "min")),
    *(f"packet_length_{stat}" for stat in ("min", "max", "mean", "std", "variance")),
    *(f"{flag}_flag_count" for flag in ("fin", "syn", "rst", "psh", "ack", "urg", "cwe", "ece")),
    *("down_up_ratio", "average_packet_size", "avg_fwd_segment_size", "avg_bwd_segment_size", "fwd_header_length"),
    *("subflow_fwd_bytes", "subflow_bwd_bytes"),
    *(f"{state}_{stat}" for state in ("active", "idle") for stat in ("mean", "std", "max", "min")),
)
CLASSIFIERS: dict[str, tuple[str, float, dict[str, Any]]] = {
    "logistic": ("Logistic regression", 0.9984, STANDARDISED),
    "tree": ("Decision tree", 0.9996, {"min_leaf": 1}),
    "svm": ("SVM", 0.9984, STANDARDISED | {"max_rows": None}),
    "forest": ("Forest", 0.99967, {}),
    "knn": ("k-NN", 0.9993, STANDARDISED | {"max_rows": None}),
}
DRAWN_SHARE = 75_000 / 128_027  # the paper draws 75,000 rows a class, for this many real DDoS rows
UNSEEN = 1000  # of each class


def plain_gan(lab: Lab, debias: float = 0) -> GenerateParams:
    """The paper gives no batch size, rate or length of training. These are the usual ones."""
    return GenerateParams(
        kind="gan", rows=1, repair=False, half_synthetic=True, debias=DebiasParams(strength=debias), batch=64,
        steps=lab.scaled(3000), learning_rate=2e-4, critic_steps=1, gradient_penalty=10,
    )  # fmt: skip


def _labelled(attacks: Columns, benign: Columns) -> Labelled:
    return Labelled(pl.concat(pl.DataFrame(rows).with_columns(attack=rows is attacks) for rows in (attacks, benign)))


def _phases(
    lab: Lab, train: Labelled, test: Labelled, features: Sequence[str], recipe: GenerateParams
) -> dict[str, Any]:
    def forest(rows: Labelled) -> contract.Detector:
        return contract.train("forest", {}, rows.frame.with_columns(weight=1.0), features, lab.seed)

    drawn = round(size(train.attacks) * DRAWN_SHARE)
    real = [{name: rows[name] for name in features} for rows in (train.attacks, train.benign)]
    generated = [synthesise(rows, drawn + UNSEEN, recipe, lab.seed) for rows in real]
    attacks, benign = (take(rows, slice(min(UNSEEN, size(rows) // 2), None)) for rows in generated)
    unseen = [take(rows, slice(min(UNSEEN, size(rows) // 2))) for rows in generated]
    baseline, retrained = forest(train), forest(half_synthetic(train, attacks, benign, lab.seed))

    def over_classes(measure: Any, *more: Any) -> float:
        return float(
            np.mean(
                [
                    measure(held_out, rows, *more)
                    for held_out, rows in zip((test.attacks, test.benign), unseen, strict=True)
                ]
            )
        )

    rng = np.random.default_rng(lab.seed)
    shuffled = [{name: rng.permutation(values)[:UNSEEN] for name, values in rows.items()} for rows in real]
    return {
        "1. Trained on real rows, tested on real rows": judged(baseline, test)["accuracy"],
        "2. Trained on real rows, tested on generated rows": judged(baseline, _labelled(attacks, benign))["accuracy"],
        "3. Trained on half and half, tested on real rows": judged(retrained, test)["accuracy"],
        "4. Trained on half and half, tested on unseen generated rows": judged(retrained, _labelled(*unseen))[
            "accuracy"
        ],
        "Cosine similarity": over_classes(cosine_similarity, train.columns),
        "The same for real rows with each column shuffled": float(
            np.mean(
                [
                    cosine_similarity(a, b, train.columns)
                    for a, b in zip((test.attacks, test.benign), shuffled, strict=True)
                ]
            )
        ),
        "Mean 1 - KS": over_classes(fidelity),
        "Error in rank correlations": over_classes(correlation_error),
        "Generated rows a class": drawn,
    }


def run(lab: Lab) -> None:
    # Our samples of the file overlap, so rows that repeat in every column are taken once.
    rows = raw_rows(lab, lab.data("flows/cicids2017"), ["ddos"]).unique(maintain_order=True)
    train, test = eighty_twenty(rows, lab.seed)
    others = dict.fromkeys(("DoS Hulk", "DoS GoldenEye", "DoS slowloris", "DoS Slowhttptest"), "other")
    with lab.floodwall(lab.data("flows/cicids2017"), data={"labels": others}) as default:
        own_train, own_test, core = default.split("train"), default.split("test"), default.features()
        generator = default.workspace.params.generate

    accuracies = []
    for name, (shown, published, settings) in CLASSIFIERS.items():
        reproduced = contract.train(name, settings, train.frame, FEATURES, lab.seed)
        own = contract.train(name, {}, own_train.frame.with_columns(weight=1.0), core, lab.seed)
        accuracies.append([shown, published, judged(reproduced, test)["accuracy"], judged(own, own_test)["accuracy"]])

    plain, ours = (
        _phases(lab, train, test, FEATURES, plain_gan(lab)),
        _phases(lab, own_train, own_test, core, generator),
    )
    published_phases = (0.99967, 0.5, 0.99987, 0.726, 0.8031, None, None, None, 75_000)
    phases = [[name, figure, plain[name], ours[name]] for name, figure in zip(plain, published_phases, strict=True)]
    tables = [
        comparison(
            "Five classifiers, accuracy",
            accuracies,
            "The default column is each on the normalised core, with duplicates merged.",
        ),
        comparison("Four phases, accuracy of the forest", phases[:4]),
        comparison(
            "Fidelity",
            phases[4:],
            "The paper does not define its cosine similarity. Here it is the mean, over unseen generated rows, of "
            "the cosine to the nearest held-out real row of the same class, with columns standardised.",
        ),
    ]
    every = max(rows.height // 500, 1)
    totals = [
        line(shown, range(0, rows.height, every), rows[name].cast(float).cum_sum().gather_every(every).to_list())
        for name, shown in (("fwd_packets", "forward"), ("bwd_packets", "backward"))
    ]
    charts = [{"title": "Cumulative packet counts", "traces": totals, "x": "records, in file order", "y": "packets"}]
    lab.save("paper_b", "B. Synthetic data (Sukumar et al.)", tables, charts)
