"""Has traffic moved away from what the champion was tested on?

Production is mostly benign and training mostly attack, so whole windows are never compared. Records
called benign are compared with the reference's benign ones, feature by feature. Records called attacks
may be of any family in any proportion, so of them only the share unlike every reference record counts.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.optimize import nnls
from scipy.spatial import KDTree

from floodwall.records.columns import columns_of, matrix, signed_log
from floodwall.records.identities import possible
from floodwall.records.schema import CONTEXT, WITH_CONTEXT, defining, has_context, title_of
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.model import Model
from floodwall.support.statistics import Rate, ks_distance, rate
from floodwall.workspace.params import DriftParams, GateParams

SIGNIFICANCE = 1e-5  # for each feature; it allows for two dozen of them and for repeated records
MIN_SIDE_ROWS = 100  # distinct records, for one side to be judged at all
AMPLE_ROWS = 400  # with this much unchanged ordinary traffic, unfamiliar flagged records are just a new attack
FAMILIAR = 0.98  # the share of reference attacks that counts as close to the others
_ABOUT = ("attack", "source", "count", "score")  # a reference record

Status = Literal["stable", "drifted", "too_few_rows"]


@dataclass(frozen=True)
class Shift:
    """How far one feature of the traffic called benign, or its score, is from the reference."""

    column: str
    title: str
    distance: float
    p_value: float
    moved: bool
    before: list[float]  # the median and the 90th percentile
    now: list[float]


@dataclass(frozen=True)
class Track:
    """One of the champion's two record models, with the rows that are its own."""

    model: Model
    threshold: float
    reference: pl.DataFrame


@dataclass
class Drift:
    rows: int
    distinct: int = 0
    attack_share: float = 0.0
    broken_share: float = 0.0
    novel_share: float | None = None
    shifts: list[Shift] = field(default_factory=list)  # largest first
    labelled: dict[str, Rate] = field(default_factory=dict)  # recall and fpr
    findings: list[str] = field(default_factory=list)  # each one is a reason to act
    enough: bool = False
    # For the reports.
    track: Track | None = None
    scored: pl.DataFrame = field(default_factory=pl.DataFrame)  # the distinct records
    current: pl.DataFrame = field(default_factory=pl.DataFrame)  # those called benign
    reference: pl.DataFrame = field(default_factory=pl.DataFrame)  # and what they were compared with
    snapshots: dict[str, Any] = field(default_factory=dict)  # Evidently's, by kind

    @property
    def status(self) -> Status:
        return "drifted" if self.findings else "stable" if self.enough else "too_few_rows"


def _matched(reference: pl.DataFrame, current: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The reference in the blend of its sources, with or without their repeats, that is nearest to `current`."""
    rng, groups = np.random.default_rng(0), []
    for source in reference.partition_by("source"):
        chances = source["count"].to_numpy() / source["count"].sum()
        groups += [source[rng.permutation(source.height)], source[rng.choice(source.height, source.height, p=chances)]]
    marks = {
        name: np.quantile(reference[name].to_numpy(), np.linspace(0.02, 0.98, 25), method="nearest") for name in names
    }

    def profile(rows: pl.DataFrame) -> np.ndarray:
        below = [(rows[name].to_numpy()[:, None] <= marks[name]).mean(axis=0) for name in names]
        return np.append(np.concatenate(below), 100)  # the last term holds the shares to a sum of 1

    shares = nnls(np.column_stack([profile(group) for group in groups]), profile(current))[0]
    # As many rows as the blend allows. A source with a small share may fall short, lest it shrink the others.
    total = min(group.height / share for group, share in zip(groups, shares, strict=True) if share >= shares.max() / 3)
    return pl.concat(group.head(round(share * total)) for group, share in zip(groups, shares, strict=True))


def _compare(drift: Drift, names: list[str], params: DriftParams) -> None:
    from floodwall.monitoring import evidently_runs  # it takes seconds to load, and a check may have no rows

    snapshot = drift.snapshots["drift"] = evidently_runs.drift(drift.current, drift.reference, names, SIGNIFICANCE)
    for name, p_value in evidently_runs.p_values(snapshot, names).items():
        now, before = drift.current[name].to_numpy(), drift.reference[name].to_numpy()
        distance = ks_distance(now, before)
        has_moved = distance >= params.min_shift and p_value < SIGNIFICANCE
        typical = (np.quantile(values, [0.5, 0.9], method="nearest").tolist() for values in (before, now))
        drift.shifts.append(Shift(name, title_of(name), distance, p_value, has_moved, *typical))
    drift.shifts.sort(key=lambda shift: -shift.distance)
    if moved := [shift for shift in drift.shifts if shift.moved]:
        drift.findings.append(
            f"Ordinary traffic has changed in {len(moved)} of {len(names)} measures, most in {moved[0].title}, "
            f"where at least {moved[0].distance:.0%} of records have moved."
        )


def _novel_share(flagged: pl.DataFrame, attacks: pl.DataFrame) -> float:
    known, asked = (signed_log(matrix(columns_of(rows), defining(flagged.columns))) for rows in (attacks, flagged))
    tree = KDTree(known)
    # At least a quarter of a log step: differences under 28% in one feature are no novelty.
    reach = max(float(np.quantile(tree.query(known[:2000], k=2)[0][:, 1], FAMILIAR)), 0.25)
    return float(np.isinf(tree.query(asked, distance_upper_bound=reach)[0]).mean())


def _check_labels(drift: Drift, rows: pl.DataFrame, gate: GateParams) -> None:
    if not rows["attack"].count():
        return
    recall, fpr = (rate(rows.filter(pl.col("attack") == kind)["flagged"].to_numpy()) for kind in (True, False))
    drift.labelled = {"recall": recall, "fpr": fpr}
    if recall.high < gate.source_recall and recall.rows >= MIN_SIDE_ROWS:
        beside = f", at {fpr.value:.2%} false positives" if fpr.rows else ""
        drift.findings.append(f"The champion catches only {recall.value:.1%} of the labelled attacks{beside}.")
    if fpr.low > gate.source_fpr and fpr.rows >= MIN_SIDE_ROWS:
        drift.findings.append(f"The champion flags {fpr.value:.1%} of the records labelled benign.")


def _rows_with_context(rows: pl.DataFrame) -> pl.Expr:
    return pl.col(CONTEXT[0]).is_not_nan().fill_null(False) if has_context(rows.columns) else pl.lit(False)


def _alone(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(CONTEXT, strict=False)


def _track_for(window: pl.DataFrame, bundle: Bundle, reference: pl.DataFrame) -> tuple[pl.DataFrame, Track]:
    """The model that judges most of the window, and the rows that it judges."""
    situated, known = window.filter(_rows_with_context(window)), reference.filter(_rows_with_context(reference))
    if bundle.context_model and bundle.manifest.context and 2 * situated.height > window.height:
        track = Track(bundle.context_model, bundle.manifest.context.threshold, known.select(*WITH_CONTEXT, *_ABOUT))
        return situated.select(*WITH_CONTEXT, "usable", "attack"), track
    window = window.filter(~_rows_with_context(window)) if bundle.context_model else window
    return _alone(window), Track(
        bundle.model, bundle.threshold, _alone(reference.filter(~_rows_with_context(reference)))
    )


def assess(
    window: pl.DataFrame, bundle: Bundle, reference: pl.DataFrame, params: DriftParams, gate: GateParams
) -> Drift:
    """`window` is a Reservoir's frame."""
    window, track = _track_for(window, bundle, reference)
    drift, features, reference = Drift(window.height, track=track), list(track.model.features), track.reference
    if window.is_empty() or not set(features) <= set(window.columns):
        return drift
    # An earlier champion may have read other columns, and logged those.
    shared = [name for name in defining(window.columns) if name in reference.columns]
    window = window.select(*dict.fromkeys([*shared, *features]), "usable", "attack").drop_nulls([*shared, *features])
    if window.is_empty():
        return drift
    rows = window.filter("usable")
    drift.broken_share = 1 - int(possible(columns_of(rows)).sum()) / window.height
    if drift.broken_share > params.max_broken_share and window.height >= params.min_rows:
        drift.findings.append(f"{drift.broken_share:.0%} of rows are invalid or contradict themselves.")

    rows = rows.with_columns(score=track.model.score(columns_of(rows)))
    rows = rows.with_columns(flagged=pl.col("score") > track.threshold)
    distinct = rows.unique(defining(rows.columns), keep="first", maintain_order=True)
    drift.distinct, drift.enough = distinct.height, distinct.height >= params.min_rows
    if not drift.enough:
        return drift

    drift.scored = distinct
    drift.attack_share = float(rows["flagged"].to_numpy().mean())
    _check_labels(drift, distinct, gate)
    flagged = distinct.filter("flagged")
    if (ordinary := distinct.height - flagged.height) >= MIN_SIDE_ROWS:
        drift.current = distinct.filter(~pl.col("flagged"))
        known = reference.filter(pl.col("score") <= track.threshold)
        drift.reference = _matched(known, drift.current, features)
        _compare(drift, [*features, "score"], params)
    if flagged.height >= MIN_SIDE_ROWS:
        drift.novel_share = _novel_share(flagged, reference.filter("attack"))
        if drift.novel_share > params.max_novel_share and (drift.findings or ordinary < AMPLE_ROWS):
            drift.findings.append(
                f"{drift.novel_share:.0%} of the records called attacks are unlike any attack that the champion "
                "was tested on, so they may be ordinary traffic that has changed."
            )
    return drift


def add_overviews(drift: Drift) -> None:
    """Evidently's data summary, and its classification report if the records have labels of both classes."""
    if not drift.enough or not (track := drift.track):
        return
    from floodwall.monitoring import evidently_runs

    reference = track.reference
    drift.snapshots["summary"] = evidently_runs.summary(drift.scored, reference, [*track.model.features, "score"])
    labelled = drift.scored.drop_nulls("attack")
    if labelled["attack"].n_unique() == 2:
        drift.snapshots["classification"] = evidently_runs.classification(labelled, reference, track.threshold)
