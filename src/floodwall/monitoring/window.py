"""A fair sample of a stream of records, for the traffic log and for the drift check."""

import numpy as np
import polars as pl

from floodwall.records.columns import join, take
from floodwall.records.labels import BENIGN, OTHER, UNLABELLED, family_of
from floodwall.records.schema import CONTEXT, Array, Columns, has_context
from floodwall.sources.tables.reader import Batch

_NO_CLASS = (OTHER, UNLABELLED, None)


def _classes(batch: Batch, rows: Array, own_labels: dict[str, str]) -> Array:
    """1 for an attack, 0 for benign, and -1 where the label says neither."""
    if "label" not in batch.table.columns:
        return np.full(len(rows), -1, np.int8)
    labels = [str(label or "") for label in batch.table.text("label").gather(rows).to_list()]
    families = {label: family_of(label, own_labels) for label in set(labels)}
    classes = {label: -1 if family in _NO_CLASS else family != BENIGN for label, family in families.items()}
    return np.array([classes[label] for label in labels], np.int8)


def _as_attack(classes: Array) -> pl.Series:
    return pl.Series("attack", classes == 1).set(pl.Series(classes < 0), None)


def attack_labels(batch: Batch, own_labels: dict[str, str]) -> pl.Series:
    """Whether each row is labelled an attack; null where its label says neither that nor benign."""
    return _as_attack(_classes(batch, np.arange(len(batch)), own_labels))


class Reservoir:
    """Each row draws a ticket, and the `rows` lowest stay. Of a label it keeps only attack, benign or unknown."""

    def __init__(self, rows: int, own_labels: dict[str, str], rng: np.random.Generator) -> None:
        self._rows, self._own_labels, self._rng = rows, own_labels, rng
        self._parts: list[Columns] = []
        self._held, self._bar = 0, 1.0

    def offer(self, batch: Batch) -> None:
        tickets = self._rng.random(len(batch))
        if not len(chosen := (tickets < self._bar).nonzero()[0]):
            return
        if len(chosen) > self._rows:
            chosen = np.sort(np.argpartition(tickets, self._rows)[: self._rows])
        part = batch.with_context | {"ticket": tickets, "usable": batch.usable}
        part = part if len(chosen) == len(batch) else take(part, chosen)
        part["attack"] = _classes(batch, chosen, self._own_labels)

        if self._parts and (part.keys() ^ self._parts[0].keys()).difference(
            CONTEXT
        ):  # a new champion reads other columns
            self._parts, self._held, self._bar = [], 0, 1.0
        self._parts.append(part)
        self._held += len(chosen)
        if self._held > 2 * self._rows:
            self._parts, self._held = [self._lowest()], self._rows
            self._bar = self._parts[0]["ticket"].max()

    def _lowest(self) -> Columns:
        parts = self._parts
        if any(map(has_context, parts)):
            parts = [dict.fromkeys(CONTEXT, np.full(len(part["ticket"]), np.nan, np.float32)) | part for part in parts]
        held = join(parts)
        return take(held, np.sort(np.argsort(held["ticket"])[: self._rows]))

    def frame(self) -> pl.DataFrame:
        """The features, `usable`, and `attack` (null where unlabelled), in the order they came."""
        if not self._parts:
            return pl.DataFrame()
        lowest = self._lowest()
        return pl.DataFrame(lowest).drop("ticket").with_columns(_as_attack(lowest["attack"]))
