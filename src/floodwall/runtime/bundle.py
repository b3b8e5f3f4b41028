"""What ships: ONNX graphs and a JSON manifest in one folder. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from floodwall.errors import CorruptBundleError, InputError
from floodwall.files import read_json, write_bytes, write_json
from floodwall.runtime.model import Model
from floodwall.traffic.schema import CORE

FORMAT = 1
MANIFEST, REFERENCE = "manifest.json", "reference.parquet"
RECORD_MODEL, VICTIM_MODEL, FAMILY_MODEL = "record.onnx", "victim.onnx", "family.onnx"  # the last is optional

# The manifest's keys that decide a verdict. With the graphs, they make the version.
_DECIDING = ("features", "threshold", "meter")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    """Of all the manifest, where the version covers only what makes it the same model."""
    return _digest(json.dumps(manifest).encode())


def _version(manifest: Mapping[str, Any], graphs: Mapping[str, bytes]) -> str:
    deciding = [[manifest[key] for key in _DECIDING], {name: _digest(graph) for name, graph in graphs.items()}]
    return _digest(json.dumps(deciding, sort_keys=True).encode())[:12]


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    graphs: dict[str, bytes]

    @classmethod
    def of(cls, manifest: Mapping[str, Any], graphs: dict[str, bytes]) -> "Bundle":
        return cls(
            {**manifest, "format": FORMAT, "version": _version(manifest, graphs), "graphs": sorted(graphs)}, graphs
        )

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Load a bundle, refusing one that is damaged or too new."""
        try:
            manifest = read_json(folder / MANIFEST)
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{folder} is a bundle of format {manifest['format']}, and this Floodwall reads up to {FORMAT}. "
                    "Upgrade Floodwall."
                )
            if manifest.pop("checksum", None) not in (None, _checksum(manifest)):
                raise ValueError("its manifest has been changed")
            graphs = {name: (folder / name).read_bytes() for name in manifest["graphs"]}
            if _version(manifest, graphs) != manifest["version"]:
                raise ValueError("its content does not match its version")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CorruptBundleError(
                f"The bundle in {folder} is corrupt ({error}). "
                "Run `floodwall rollback`, or `floodwall run` to rebuild it."
            ) from error
        return cls(manifest, graphs)

    def save(self, folder: Path) -> None:
        for name, graph in self.graphs.items():
            write_bytes(folder / name, graph)
        write_json(folder / MANIFEST, self.manifest | {"checksum": _checksum(self.manifest)})

    @cached_property
    def model(self) -> Model:
        return Model(self.graphs[RECORD_MODEL], self.manifest["features"])

    @cached_property
    def victim_model(self) -> Model:
        return Model(self.graphs[VICTIM_MODEL], self.manifest["victim"]["features"])

    @cached_property
    def family_model(self) -> Model | None:
        """From a record to a position in the manifest's `families`."""
        return Model(self.graphs[FAMILY_MODEL], self.manifest["features"]) if FAMILY_MODEL in self.graphs else None

    @property
    def version(self) -> str:
        return self.manifest["version"]

    @property
    def threshold(self) -> float:
        """A score above this is an attack."""
        return self.manifest["threshold"]

    @property
    def simulated(self) -> bool:
        return self.manifest["data"]["simulated"]

    @cached_property
    def extra(self) -> tuple[str, ...]:
        """The columns that it needs beyond the core."""
        return tuple(name for name in self.manifest["features"] if name not in CORE)

    def about(self) -> dict[str, Any]:
        """What any caller may know."""
        public = {key: self.manifest[key] for key in ("version", "name", "threshold", "features", "meter")}
        metrics = self.manifest["lineage"]["metrics"]
        return {"model": self.version, **public, "simulated": self.simulated, "metrics": metrics}
