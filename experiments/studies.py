"""Does it hold against an attacker who adapts, on another day, and on another network?"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from experiments.as_published import rates
from experiments.lab import Lab, Run, Table, Trained, markdown, table
from floodwall.detection.capture_records import read_capture
from floodwall.learning.evaluation.figures import Figures
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.learning.evasion.search import search, windows_of
from floodwall.pipeline.stages import controls
from floodwall.records.columns import join, size, take
from floodwall.sources.folders import find_files
from floodwall.sources.tables.reader import read_records
from floodwall.support.files import write_json, write_text
from floodwall.support.progress import say

MODEL = "boosted"
# The corrected files are the same traffic through another meter.
NETWORKS = {
    "CICDDoS2019": ["cicddos2019"],
    "CIC-IDS2017": ["cicids2017", "cicids2017-corrected"],
    "CSE-CIC-IDS2018": ["csecicids2018"],
}
OWN_SHARE = 0.05
HEADINGS = ("", "Recall", "False-positive rate", "Attack records", "Benign records")


def _row(name: str, test: Figures) -> list[Any]:
    return [name, test.value("recall"), test.value("fpr"), *(test.rates[key].rows for key in ("recall", "fpr"))]


@contextmanager
def _all_flows_and_more(lab: Lab) -> Iterator[Path]:
    """A folder with a link to each source, to which more can be added."""
    with tempfile.TemporaryDirectory() as folder:
        for source in lab.data("flows").iterdir():
            Path(folder, source.name).symlink_to(source.resolve())
        yield Path(folder)


def _attack_strength(run: Run, models: dict[str, Trained]) -> Table:
    test, params, rows = run.split("test"), run.workspace.params, []
    for name, trained in models.items():
        rng, budget = np.random.default_rng(params.seed), params.evaluate.adaptive_queries
        attacks = take(test.attacks, rng.permutation(size(test.attacks))[: params.evaluate.adaptive_rows])
        tried = search(
            trained.model.score, trained.threshold, attacks, windows_of(test.benign, rng), budget, rng, exploring=1
        )
        rows.append(
            [name, trained.test.value("fpr"), tried.recall_within(budget), trained.test.value("adaptive_recall")]
        )
    return table(
        "The attack's strength", ("", "False-positive rate", "Recall under random tries", "Under the search"), rows
    )


def _all_sources(lab: Lab) -> Iterator[Table]:
    with lab.floodwall(lab.data("flows")) as run:
        trained = run.harden().train(MODEL)
        test, fprs = trained.test, trained.test.by_group["source_fpr"]
        by_source = [
            [name, recall.value, fprs[name].value, recall.rows, fprs[name].rows]
            for name, recall in test.by_group["source_recall"].items()
        ]
        yield table("All sources together", HEADINGS, [*by_source, _row("All", test)])
        keys = ("fpr", "adaptive_recall", "adv5_recall", "adv9_recall", "adv9_one_donor", "scrambled_benign_flagged")
        names = (
            "False-positive rate",
            "Adaptive recall",
            "Adv-5",
            "Adv-9",
            "Adv-9, one donor",
            "Scrambled benign flagged",
        )
        yield table("Evasion, on all sources", names, [[test.value(key) for key in keys]])
        yield _attack_strength(run, {"Clean forest": run.train("forest", clean=True), "Hardened": trained})


def _on_one_network(lab: Lab) -> Iterator[Table]:
    source = lab.data("flows/cicddos2019")
    keys = ("fpr", "recall", "adv5_real", "adv9_real", "adv5_generated", "adv9_generated", "adaptive_recall")
    names = (
        "False-positive rate",
        "Recall",
        "Adv-5, real",
        "Adv-9, real",
        "Adv-5, generated",
        "Adv-9, generated",
        "Adaptive",
    )
    by_k = []
    for k in (20, 24):
        with lab.floodwall(source, select={"k": k}, controls={"quick": False}) as run:
            figures = run.harden().train(MODEL, split="validation").test
            by_k.append([str(k), *(figures.value(key) for key in keys)])
            fits = controls.what_the_gan_adds(run.workspace, MODEL) if k == 24 else []
    yield table("Features kept, on CICDDoS2019's validation split", ("k", *names), by_k)
    rows = [["With" if fit.with_gan else "Without", str(fit.seed), *(fit.metrics[key] for key in keys)] for fit in fits]
    yield table("What the GAN adds, on CICDDoS2019", ("GAN", "Seed", *names), sorted(rows))


def _held_out(lab: Lab, name: str, source: Path, hold_out: list[str], looser: float) -> list[list[Any]]:
    """One model, with its threshold set on validation for the default target and for a looser one."""
    with lab.floodwall(source, data={"hold_out": hold_out}) as run:
        model, params = run.harden().train(MODEL).model, run.workspace.params.threshold
        validation, test, rows = run.split("validation"), run.split("test"), []
        for target in (params.target_fpr, looser):
            aimed = params.model_copy(update={"target_fpr": target})
            found = rates(
                model.score(test.columns) > set_threshold(model.score(validation.columns), validation, aimed)[0], test
            )
            rows.append(
                [
                    f"{name}, aiming at {target:.2%}",
                    found["recall"],
                    found["fpr"],
                    size(test.attacks),
                    size(test.benign),
                ]
            )
        return rows


def _other_day(lab: Lab) -> Iterator[Table]:
    days = (("3 November to 1 December", "*-testing*"), ("1 December to 3 November", "*-training*"))
    rows = [
        row for name, pattern in days for row in _held_out(lab, name, lab.data("flows/cicddos2019"), [pattern], 0.005)
    ]
    yield table("Another day", HEADINGS, rows, "Records that both days hold are left out of the test.")


def _other_network(lab: Lab) -> Iterator[Table]:
    unseen, adapted = [], []
    for name, sources in NETWORKS.items():
        unseen += _held_out(lab, name, lab.data("flows"), sources, 0.0025)
        with _all_flows_and_more(lab) as folder:
            batches = [
                batch
                for source in sources
                for file in find_files(folder / source)[0]
                for batch in read_records(file.path)
            ]
            rows = pl.concat(
                pl.DataFrame(batch.columns).with_columns(batch.details["label"]).filter(batch.usable)
                for batch in batches
            )
            (folder / "own").mkdir()
            rows.filter(np.random.default_rng(lab.seed).random(rows.height) < OWN_SHARE).write_parquet(
                folder / "own/sample.parquet"
            )
            adapted += _held_out(lab, name, folder, sources, 0.0025)
    yield table("A network left out of training", HEADINGS, unseen)
    yield table("The same, with 5% of its rows added as the source `own`", HEADINGS, adapted)


def _other_applications(lab: Lab) -> Iterator[Table]:
    """Captures of one application stay on one side: they share the first word after the collection's name."""
    captures = sorted(lab.data("captures/benign").iterdir())
    application = {path: re.split(r"[-_.]", path.name.lower())[1] for path in captures}
    names = sorted(set(application.values()))
    unseen = set(np.random.default_rng(lab.seed).permutation(names)[::2])
    records = join([batch.columns for path in captures if application[path] in unseen for batch in read_capture(path)])
    answered, tcp = records["bwd_packets"] > 0, records["fwd_window"] >= 0
    kinds = {"Answered": answered, "Unanswered TCP": ~answered & tcp, "Unanswered, not TCP": ~answered & ~tcp}
    rows = []
    for with_captures in (False, True):
        with _all_flows_and_more(lab) as folder:
            for path in captures:
                if with_captures and application[path] not in unseen:
                    (own := folder / "own" / "benign").mkdir(parents=True, exist_ok=True)
                    (own / path.name).symlink_to(path.resolve())
            with lab.floodwall(folder) as run:
                trained = run.harden().train(MODEL)
        flagged = trained.model.score(records) > trained.threshold
        rows.append(
            [
                "With the other half" if with_captures else "Flow files alone",
                float(flagged.mean()),
                *(f"{flagged[kind].sum():,} of {kind.sum():,}" for kind in kinds.values()),
                trained.test.value("recall"),
                trained.test.value("fpr"),
            ]
        )
    headings = ("Trained on", "Share flagged", *kinds, "Recall on the test split", "Its false-positive rate")
    yield table("Ordinary captures of applications left out of training", headings, rows)


def run(lab: Lab) -> None:
    tables: list[Table] = []
    for study in (_all_sources, _other_day, _other_network, _other_applications, _on_one_network):
        for found in study(lab):
            say(markdown([found]))
            tables.append(found)
    write_json(lab.root / "reports" / "studies.json", tables)
    write_text(lab.root / "reports" / "studies.md", markdown(tables))
