"""Chehayeb et al., "A GAN-Based Framework for Robust DDoS Attack Detection"."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from experiments.as_published import PLAIN_NET, STANDARDISED, eighty_twenty, rates, raw_rows
from experiments.lab import Lab, Table, comparison
from experiments.measures import resident_megabytes
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.exporting import export
from floodwall.learning.evaluation.probes import speed
from floodwall.learning.evasion.swaps import random_masks, swap
from floodwall.learning.features.selection import anova_f
from floodwall.learning.synthesis.fidelity import Fidelity, fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.records.columns import take
from floodwall.records.normalise import normalise
from floodwall.records.schema import CORE, Columns
from floodwall.runtime.model import Model
from floodwall.workspace.params import DebiasParams, GenerateParams

MODELS = {"forest": "Forest", "ensemble": "Ensemble", "transformer": "Transformer"}
# Table II: recall, F1. Tables III and IV: Adv-5 recall and F1, then Adv-9's. Table V: before, during, after.
PUBLISHED: dict[str, dict[str, tuple[Any, ...]]] = {
    "II": {"forest": (0.9991, 0.9995), "ensemble": (0.9960, 0.9980), "transformer": ("over 0.99", None)},
    "III": {
        "forest": (0.5451, 0.7056, 0.1036, 0.1877),
        "ensemble": (0.2910, 0.4509, 0.0465, 0.0888),
        "transformer": (0.6504, 0.7882, 0.2045, 0.3396),
    },
    "IV": {
        "forest": (1.0, 1.0, 0.9689, 0.9842),
        "ensemble": (0.5848, 0.7380, 0.1631, 0.2805),
        "transformer": (0.9994, 0.9997, 0.8002, 0.8890),
    },
    "V": {"forest": (1.0, 0.01, 0.10), "ensemble": (0.0, 1.0, 1.0), "transformer": (1.0, 0.69, 0.80)},
}
Results = dict[tuple[str, bool], dict[str, Any]]  # by model, and whether it is hardened


def _replay(model: Model, threshold: float, columns: Columns, attack: np.ndarray) -> tuple[float, float, float]:
    flagged = model.score(columns) > threshold
    return 1 - float(flagged[~attack].mean()), float(flagged[attack].mean()), float(flagged[attack][::20].mean())


def _costs(model: Model, rows: Labelled) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return asdict(speed(model, rows)) | {
            "memory": fresh.submit(resident_megabytes, model.graph, model.features).result()
        }


def _reproduce(lab: Lab, other: Labelled) -> tuple[Results, float]:
    rng = np.random.default_rng(lab.seed)
    train, test = eighty_twenty(raw_rows(lab, lab.data("flows/cicddos2019")), lab.seed)
    features = sorted(train.columns, key=lambda name: -anova_f(train.columns[name], train.attack))[:20]
    attacks = {name: train.attacks[name] for name in features}
    count, held_out = int(train.attack.sum()), int(test.attack.sum())
    recipe = GenerateParams(
        kind="wgan", rows=count, repair=False, half_synthetic=False, debias=DebiasParams(), batch=256,
        steps=lab.scaled(100 * math.ceil(count / 256)), learning_rate=2e-4, critic_steps=4, gradient_penalty=10,
    )  # fmt: skip
    generated = synthesise(attacks, count + held_out, recipe, lab.seed)
    for_training, unseen = take(generated, slice(count)), take(generated, slice(count, None))
    masks = np.vstack(
        [
            random_masks(len(part), features, k, rng)
            for k, part in zip((2, 4, 6), np.array_split(np.arange(count), 3), strict=True)
        ]
    )
    swapped = pl.DataFrame(swap(for_training, train.benign, features, rng, masks)).with_columns(attack=True, weight=1.0)
    evasive = {
        f"adv{k}_{kind}": swap(rows, test.benign, features[:k], rng)
        for k in (5, 9)
        for kind, rows in (("generated", unseen), ("real", test.attacks))
    }

    results: Results = {}
    for hardened, rows in ((False, train.frame), (True, pl.concat([train.frame, swapped], how="diagonal"))):
        for name in MODELS:
            if name == "forest":
                detector = contract.train(name, {"trees": lab.scaled(100)}, rows, features, lab.seed)
            else:  # a tenth is kept back for validation, which the paper makes no further use of
                kept = rows.filter(rng.random(rows.height) < 0.9)
                settings = STANDARDISED | {
                    "settle": False,
                    **PLAIN_NET,
                    "max_steps": lab.scaled(20 * math.ceil(kept.height / 256)),
                }
                detector = contract.train(name, settings, kept, features, lab.seed)
            model = export(detector, test.columns)[0]
            results[name, hardened] = {
                **rates(model.score(test.columns) > 0.5, test),
                **{key: float((model.score(rows) > 0.5).mean()) for key, rows in evasive.items()},
                "replay": _replay(model, 0.5, other.columns, other.attack),
                **(_costs(model, test) if hardened else {}),
            }
    return results, fidelity(test.attacks, generated)


def _defaults(lab: Lab, other: Labelled) -> tuple[Results, float]:
    results: Results = {}
    core = normalise({name: other.columns[name].clip(-1) for name in CORE})
    with lab.floodwall(lab.data("flows/cicddos2019")) as run:
        run.harden()
        for name, hardened in [*((name, hardened) for name in MODELS for hardened in (False, True)), ("boosted", True)]:
            trained = run.train(name, clean=not hardened)
            replay = _replay(trained.model, trained.threshold, core, other.attack)
            costs = _costs(trained.model, run.split("test")) if hardened else {}
            results[name, hardened] = trained.test.numbers() | {"replay": replay} | costs
        return results, run.read("generated/summary", Fidelity).fidelity


def _evasion_table(number: str, title: str, hardened: bool, ours: Results, default: Results) -> Table:
    rows = []
    for name, shown in (MODELS | {"boosted": "Boosted trees"} if hardened else MODELS).items():
        published, sides = (
            PUBLISHED[number].get(name, (None,) * 4),
            (ours.get((name, hardened)), default[name, hardened]),
        )
        rows.append([f"{shown}: false-positive rate", None, *(side and side["fpr"] for side in sides)])
        for at, k in enumerate((5, 9)):
            recalls = [side[f"adv{k}_generated"] if side else None for side in sides]
            rows += [
                [f"{shown}: Adv-{k} recall", published[2 * at], *recalls],
                [
                    f"{shown}: Adv-{k} F1",
                    published[2 * at + 1],
                    *(r if r is None else 2 * r / (1 + r) for r in recalls),
                ],
                [f"{shown}: Adv-{k} recall on real rows", None, *(side and side[f"adv{k}_real"] for side in sides)],
            ]
    return comparison(f"Table {number}: {title}", rows)


def run(lab: Lab) -> None:
    other = Labelled(raw_rows(lab, lab.data("flows/cicids2017"), ["ddos"]))
    (ours, plain_fidelity), (default, default_fidelity) = _reproduce(lab, other), _defaults(lab, other)
    clean = [
        [f"{shown}: {measure}", (*PUBLISHED["II"][name], None)[at], ours[name, False][key], default[name, False][key]]
        for name, shown in MODELS.items()
        for at, (key, measure) in enumerate((("recall", "recall"), ("f1", "F1"), ("fpr", "false-positive rate")))
    ]
    replay = [
        [
            f"{shown}: {phase}",
            PUBLISHED["V"][name][at],
            ours[name, True]["replay"][at],
            default[name, True]["replay"][at],
        ]
        for name, shown in MODELS.items()
        for at, phase in enumerate(("accuracy before", "recall during", "recall after"))
    ]
    measures = {"latency_p50_us": "µs for one record", "rows_per_second": "records a second", "memory": "MB in memory"}
    costs = [
        [f"{shown}: {measure}", None, ours.get((name, True), {}).get(key), default[name, True][key]]
        for name, shown in (MODELS | {"boosted": "Boosted trees"}).items()
        for key, measure in measures.items()
    ]
    tables = [
        comparison("Table II: trained and tested clean", clean),
        _evasion_table("III", "trained clean, under evasion", False, ours, default),
        _evasion_table("IV", "hardened, under evasion", True, ours, default),
        comparison(
            "Table V: hardened, on another network",
            replay,
            "The paper's segments are not public. These are CIC-IDS2017's benign rows, its DDoS rows, and every "
            "twentieth of those.",
        ),
        comparison(
            "Cost of the hardened models",
            costs,
            "Exported to ONNX, on one core. Memory is what loading the model and scoring 4,096 records adds to a "
            "fresh process.",
        ),
        comparison("Generator", [["Fidelity, mean 1 - KS", None, plain_fidelity, default_fidelity]]),
    ]
    lab.save("paper_a", "A. WGAN-GP hardening (Chehayeb et al.)", tables)
