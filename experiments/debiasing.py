"""What adversarial debiasing hides, and what it costs on another day. Sukumar et al. name it but give no algorithm."""

from typing import Any

import numpy as np
from scipy.special import logit

from experiments.as_published import PLAIN_NET, judged
from experiments.lab import Lab, table
from experiments.measures import recoverable
from experiments.paper_b import plain_gan
from floodwall.learning.detectors.shared import contract
from floodwall.learning.synthesis.generate import synthesise
from floodwall.learning.synthesis.mixing import half_synthetic
from floodwall.records.columns import matrix
from floodwall.records.schema import CORE, Columns
from floodwall.workspace.params import DebiasParams

SENSITIVE = DebiasParams().attributes
OTHERS = [name for name in CORE if name not in SENSITIVE]
HEADINGS = (
    "",
    "Strength",
    "Probe R², attacks",
    "Probe R², benign",
    "Other day: accuracy",
    "Recall",
    "False-positive rate",
)

NETS = {
    "ensemble": {"members": 5, "max_steps": 4000, "learning_rate": 0.003},
    "transformer": {"max_steps": 700, "learning_rate": 0.003},
}


def _sensitive(rows: Columns) -> Columns:
    return {name: rows[name] for name in SENSITIVE}


def run(lab: Lab) -> None:
    with lab.floodwall(lab.data("flows/cicddos2019"), data={"hold_out": ["*-testing*"]}) as days:
        train, same_day, other_day = (days.split(name) for name in ("train", "validation", "test"))
        params = days.workspace.params

    def on_other_day(detector: contract.Detector) -> list[float]:
        return [judged(detector, other_day)[key] for key in ("accuracy", "recall", "fpr")]

    detectors: list[list[Any]] = []
    for name in ("ensemble", "transformer"):
        for strength in (0, 0.1, 1):
            settings = (
                NETS[name]
                | PLAIN_NET
                | {"max_steps": lab.scaled(NETS[name]["max_steps"]), "debias": {"strength": strength}}
            )
            detector = contract.train(name, settings, train.frame.with_columns(weight=train.weight), CORE, lab.seed)
            probes = [
                recoverable(
                    logit(detector.score(rows).astype(float).clip(1e-9, 1 - 1e-9))[:, None], _sensitive(rows), lab.seed
                )
                for rows in (same_day.attacks, same_day.benign)
            ]
            detectors.append([name.title(), str(strength), *probes, *on_other_day(detector)])

    generators: list[list[Any]] = []
    for strength in (0, 1):
        ours = params.generate.model_copy(update={"debias": DebiasParams(strength=strength)})
        for name, recipe in (("Plain GAN", plain_gan(lab, strength)), ("Floodwall's, repaired", ours)):
            attacks, benign = (
                synthesise(rows, params.generate.rows, recipe, lab.seed) for rows in (train.attacks, train.benign)
            )
            probes = [
                recoverable(np.asarray(matrix(rows, OTHERS)), _sensitive(rows), lab.seed) for rows in (attacks, benign)
            ]
            mixed = half_synthetic(train, attacks, benign, lab.seed).frame.with_columns(weight=1.0)
            generators.append(
                [name, str(strength), *probes, *on_other_day(contract.train("forest", {}, mixed, CORE, lab.seed))]
            )

    tables = [
        table(
            "Neural detectors",
            HEADINGS,
            detectors,
            "Trained on 3 November. A fresh boosted probe recovers the packet counts and byte totals from the score, "
            "within each class of held-out rows. The other day is 1 December, at a threshold of one half.",
        ),
        table(
            "Generators",
            HEADINGS,
            sorted(generators),
            "The probe recovers the same attributes from a generated row's other columns. The other day's figures "
            "are for a forest trained on half real, half generated rows.",
        ),
    ]
    lab.save("debiasing", "B. Adversarial debiasing", tables)
