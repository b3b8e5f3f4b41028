"""A fair sample of a stream of records, for the traffic log and for the drift check."""

import numpy as np
import polars as pl

from floodwall.traffic.dataset import join, take
from floodwall.traffic.labels import BENIGN, OTHER, UNLABELLED, family_of
from floodwall.traffic.reader import Batch
from floodwall.traffic.schema import Array, Columns

_CLASSES = {BENIGN: 0, OTHER: -1, UNLABELLED: -1, None: -1}  # any attack family is 1


class Reservoir:
    """Each row draws a ticket, and the `rows` lowest stay. Of a label it keeps only attack, benign or unknown."""

    def __init__(self, rows: int, own_labels: dict[str, str], rng: np.random.Generator) -> None:
        self._rows, self._own_labels, self._rng = rows, own_labels, rng
        self._parts: list[Columns] = []
        self._held, self._bar = 0, 1.0

    def _classes(self, batch: Batch, chosen: Array) -> Array:
        if "label" not in batch.table.columns:
            return np.full(len(chosen), _CLASSES[UNLABELLED], np.int8)
        labels = [str(label or "")[:100] for label in batch.table.text("label").gather(chosen).to_list()]
        classes = {label: _CLASSES.get(family_of(label, self._own_labels), 1) for label in set(labels)}
        return np.array([classes[label] for label in labels], np.int8)

    def offer(self, batch: Batch) -> None:
        tickets = self._rng.random(len(batch))
        if not len(chosen := (tickets < self._bar).nonzero()[0]):
            return
        if len(chosen) > self._rows:
            chosen = np.sort(np.argpartition(tickets, self._rows)[: self._rows])
        part = batch.columns | {"ticket": tickets, "usable": batch.usable}
        part = part if len(chosen) == len(batch) else take(part, chosen)
        part["attack"] = self._classes(batch, chosen)

        if self._parts and part.keys() != self._parts[0].keys():  # a new champion reads other columns
            self._parts, self._held, self._bar = [], 0, 1.0
        self._parts.append(part)
        self._held += len(chosen)
        if self._held > 2 * self._rows:
            self._parts, self._held = [self._lowest()], self._rows
            self._bar = self._parts[0]["ticket"].max()

    def _lowest(self) -> Columns:
        held = join(self._parts)
        return take(held, np.sort(np.argsort(held["ticket"])[: self._rows]))

    def frame(self) -> pl.DataFrame:
        """The features, `usable`, and `attack` (null where unlabelled), in the order they came."""
        if not self._parts:
            return pl.DataFrame()
        attack = pl.when(pl.col("attack") >= 0).then(pl.col("attack") == 1)
        return pl.DataFrame(self._lowest()).drop("ticket").with_columns(attack=attack)
