import polars as pl

from floodwall.learning.datasets.labelled import SPLITS
from floodwall.learning.evaluation.expectations import check
from floodwall.learning.evaluation.findings import require_passing
from floodwall.learning.evaluation.thresholds import benign_rows_needed
from floodwall.pipeline.artifacts import Artifacts
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace

MIN_CLASS_ROWS = 10
STEADY_ROWS = 3  # benign rows at or above a threshold; one alone would set it wherever the oddest record lies


def _or_aim_higher(benign_rows: int) -> str:
    if benign_rows < MIN_CLASS_ROWS:
        return ""
    target = float(f"{1.05 * STEADY_ROWS / benign_rows:.2g}")  # rounded, and never down
    return (
        f", or set threshold.target_fpr to {target:g}, which they allow. "
        f"Set gate.fpr to {min(3 * target, 1):.2g} with it, since a test split this small is as uncertain"
    )


def _check_sizes(splits: dict[str, pl.DataFrame], target_fpr: float) -> None:
    attacks = {name: int(rows["attack"].sum()) for name, rows in splits.items()}
    benign = {name: rows.height - attacks[name] for name, rows in splits.items()}
    for kind, counts in (("attack", attacks), ("benign", benign)):
        if not any(counts.values()):
            raise InputError(f"The data has only one class: there are no {kind} rows. Add files that hold some.")
    if (have := benign["validation"]) < (needed := benign_rows_needed(target_fpr)):
        raise InputError(
            f"Too few benign rows to set the threshold: validation has {have:,} distinct ones, and a false-positive "
            f"rate of {target_fpr:g} needs {needed:,}. Add more{_or_aim_higher(have)}."
        )
    for kind, counts in (("attack", attacks), ("benign", benign)):
        if counts[fewest := min(counts, key=counts.__getitem__)] < MIN_CLASS_ROWS:
            raise InputError(
                f"The {fewest} split has {counts[fewest]} distinct {kind} rows, and needs {MIN_CLASS_ROWS}. Add more."
            )


def run(workspace: Workspace, what: str) -> None:
    """Hold the ingested data, or the generated and hybrid data, to the suites in expectations/."""
    artifacts = Artifacts(workspace)
    if what == "ingested":
        splits = {name: artifacts.table(f"ingested/{name}") for name in SPLITS}
        _check_sizes(splits, workspace.params.threshold.target_fpr)
        tables = {"ingested": pl.concat(splits.values())}
    else:
        generated = pl.concat(artifacts.table(f"generated/{name}") for name in SPLITS)
        tables = {"generated": generated, "hybrid": artifacts.table("hybrid").drop("key")}

    results = {name: check(rows, workspace.root / "expectations" / f"{name}.json") for name, rows in tables.items()}
    for name, result in results.items():
        require_passing(name, result)
    artifacts.write(f"validated/{what}", results)
