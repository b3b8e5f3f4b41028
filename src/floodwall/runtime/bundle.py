"""What ships: ONNX graphs and a JSON manifest in one folder. No pickle."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from floodwall.records.columns import take
from floodwall.records.schema import CONTEXT, CORE, Array, Columns, has_context
from floodwall.runtime.manifest import FORMAT, Manifest
from floodwall.runtime.model import Model
from floodwall.support.errors import CorruptBundleError, InputError
from floodwall.support.files import read_json, write_bytes, write_json

MANIFEST, REFERENCE = "manifest.json", "reference.parquet"
RECORD_MODEL, VICTIM_MODEL, FAMILY_MODEL = "record.onnx", "victim.onnx", "family.onnx"  # the last two are optional
CONTEXT_MODEL = "context.onnx"  # so is this


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(written: dict[str, Any]) -> str:
    """Of all the manifest, where the version covers only what makes it the same model."""
    return _digest(json.dumps(written).encode())


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: dict[str, bytes]

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        """Load a bundle, refusing one that is damaged or too new."""
        try:
            written = read_json(folder / MANIFEST)
            if written["format"] > FORMAT:
                raise InputError(
                    f"{folder} is a bundle of format {written['format']}, and this Floodwall reads up to {FORMAT}. "
                    "Upgrade Floodwall."
                )
            if written.pop("checksum", None) not in (None, _checksum(written)):
                raise ValueError("its manifest has been changed")
            graphs = {name: (folder / name).read_bytes() for name in written["graphs"]}
            bundle = cls(msgspec.convert(written, Manifest), graphs)
            if bundle.version != written["version"]:
                raise ValueError("its content does not match its version")
        except PermissionError as error:
            raise InputError(
                f"This account may not read {error.filename}. As its owner, run `chmod -R go+rX {folder}`."
            ) from error
        except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise CorruptBundleError(
                f"The bundle in {folder} is corrupt ({error}). "
                "Run `floodwall rollback`, or `floodwall run` to rebuild it."
            ) from error
        return bundle

    def save(self, folder: Path) -> None:
        for name, graph in self.graphs.items():
            write_bytes(folder / name, graph)
        written = asdict(self.manifest) | {"version": self.version, "graphs": sorted(self.graphs)}
        write_json(folder / MANIFEST, written | {"checksum": _checksum(written)})

    def changed(self, **fields: Any) -> Bundle:
        """The same graphs, under a manifest with these fields replaced."""
        return Bundle(replace(self.manifest, **fields), self.graphs)

    def _hash(self, deciding: list[object]) -> str:
        digests = {name: _digest(graph) for name, graph in self.graphs.items()}
        return _digest(json.dumps([deciding, digests], sort_keys=True).encode())[:12]

    @cached_property
    def behaviour(self) -> str:
        """A hash of all that can change an answer or an incident, whatever the format."""
        manifest, victim = self.manifest, self.manifest.victim
        of_records = [manifest.features, manifest.threshold, manifest.meter, manifest.families, self.simulated]
        of_context = [manifest.context.features, manifest.context.threshold] if manifest.context else []
        return self._hash([*of_records, victim.features, victim.uses_record_model, *of_context])

    @cached_property
    def version(self) -> str:
        if self.manifest.format == 1:  # which hashed less
            return self._hash([self.manifest.features, self.threshold, self.manifest.meter])
        return self.behaviour

    @cached_property
    def model(self) -> Model:
        return Model(self.graphs[RECORD_MODEL], self.manifest.features)

    @cached_property
    def context_model(self) -> Model | None:
        context = self.manifest.context
        return Model(self.graphs[CONTEXT_MODEL], context.features) if context else None

    def judged_in_context(self, columns: Columns) -> Array | None:
        """Which rows the context model judges, unless it is none of them."""
        if not self.manifest.context or not has_context(columns):
            return None
        return rows if (rows := ~np.isnan(columns[CONTEXT[0]])).any() else None

    def _score_in_context(self, columns: Columns, parallel: bool) -> Array:
        assert self.context_model and self.manifest.context
        raw, own, shared = self.context_model.score(columns, parallel), self.manifest.context.threshold, self.threshold
        scores = np.interp(raw, [0, own, 1], [0, shared, 1]).astype(np.float32)
        # Rounding must not move a score across the threshold.
        below, above = (np.nextafter(np.float32(shared), np.float32(end)) for end in (0, 2))
        return np.where(raw > own, np.maximum(scores, above), np.minimum(scores, below))

    def score(self, columns: Columns, parallel: bool = True) -> Array:
        """Each row by the model for it: with context if it has that, and otherwise alone."""
        if (in_context := self.judged_in_context(columns)) is None:
            return self.model.score(columns, parallel)
        if in_context.all():
            return self._score_in_context(columns, parallel)
        scores = np.empty(len(in_context), np.float32)
        scores[in_context] = self._score_in_context(take(columns, in_context), parallel)
        scores[~in_context] = self.model.score(take(columns, ~in_context), parallel)
        return scores

    @cached_property
    def victim_model(self) -> Model:
        return Model(self.graphs[VICTIM_MODEL], self.manifest.victim.features)

    @cached_property
    def family_model(self) -> Model | None:
        """From a record to a position in the manifest's `families`."""
        return Model(self.graphs[FAMILY_MODEL], self.manifest.features) if FAMILY_MODEL in self.graphs else None

    @property
    def threshold(self) -> float:
        """A score above this is an attack."""
        return self.manifest.threshold

    @property
    def simulated(self) -> bool:
        return self.manifest.data.simulated

    @cached_property
    def extra(self) -> tuple[str, ...]:
        """The columns that it needs beyond the core."""
        return tuple(name for name in self.manifest.features if name not in CORE)
