"""The operator's word, as labelled rows with no addresses. A model's own verdicts are never among them."""

import io
import time
from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl

from floodwall.detection.features import FEATURES, Features
from floodwall.detection.judges import THRESHOLD, Judge, judge_of
from floodwall.monitoring.history.database import Database
from floodwall.monitoring.history.entries import MAX_CASES
from floodwall.records.columns import SITUATED
from floodwall.records.labels import BENIGN
from floodwall.runtime.bundle import Bundle

MAX_VOUCHED = 20  # samples
EVIDENCE = dict.fromkeys(FEATURES, pl.Float32()) | {"incident": pl.String(), "attack": pl.Boolean()}


def _with_a_word(database: Database, part: str) -> Iterator[tuple[str, bool, pl.DataFrame]]:
    """Each incident that has rows in that part of its details, which alone is decoded."""
    query = (
        "SELECT id, word, details FROM incidents JOIN details USING (id) WHERE word IS NOT NULL ORDER BY word_at DESC"
    )
    for incident, word, details in sorted(database.rows(f"{query} LIMIT {MAX_CASES}")) if database.exists() else ():
        parts = msgspec.json.decode(details, type=dict[str, msgspec.Raw])
        if columns := msgspec.json.decode(parts[part], type=dict[str, list[float]]):
            yield incident, word == "confirmed", pl.DataFrame(columns, dict.fromkeys(columns, pl.Float32()))


def evidence(database: Database) -> pl.DataFrame:
    """What the judge saw. An incident that only a limit opened has none."""
    parts = [
        rows.with_columns(incident=pl.lit(incident), attack=pl.lit(is_attack))
        for incident, is_attack, rows in _with_a_word(database, "judged")
    ]
    return pl.concat([pl.DataFrame(schema=EVIDENCE), *parts], how="diagonal")


def records(database: Database) -> pl.DataFrame:
    """Those of incidents only train, since a false alarm that looks like a flood must not move the threshold."""
    parts = [
        rows.with_columns(
            family=pl.lit("confirmed flood" if is_attack else BENIGN), source=pl.lit("incidents"), split=pl.lit("train")
        )
        for _, is_attack, rows in _with_a_word(database, "records")
    ]
    vouched = database.rows("SELECT records FROM vouched ORDER BY rowid") if database.exists() else []
    return pl.concat(
        [pl.DataFrame(schema=SITUATED), *parts, *(pl.read_parquet(one) for (one,) in vouched)], how="diagonal"
    )


def add_vouched(database: Database, rows: pl.DataFrame) -> None:
    rows.write_parquet(content := io.BytesIO())
    with database.writing() as connection:
        connection.execute("INSERT INTO vouched VALUES (?, ?)", (time.time(), content.getvalue()))
        connection.execute(f"DELETE FROM vouched WHERE rowid <= (SELECT max(rowid) FROM vouched) - {MAX_VOUCHED}")


def misjudged(judge: Judge, cases: pl.DataFrame, attack: bool) -> list[str]:
    """The confirmed incidents that it would miss, or the dismissed ones that it would raise."""
    if (rows := cases.filter(attack=attack)).is_empty():
        return []
    flagged = np.asarray(judge(Features.from_columns({name: rows[name].to_numpy() for name in FEATURES})) > THRESHOLD)
    raised = rows.with_columns(raised=flagged).group_by("incident").agg(pl.col("raised").any())
    return sorted(raised.filter(raised=not attack)["incident"])


def missed_by(bundle: Bundle, database: Database) -> str | None:
    """Why it may not be the champion, if it misses a confirmed incident."""
    missed = misjudged(judge_of(bundle), evidence(database), attack=True)
    return f"it misses the confirmed incident {' and '.join(missed[:3])}" if missed else None
