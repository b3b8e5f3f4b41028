"""Building a Bento: the champion's graphs and the code that serves them, and nothing else."""

import logging
import shutil
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import bentoml
from bentoml._internal.bento import BentoStore  # the only way to name a store other than the global one
from ruamel.yaml import YAML

from floodwall.pipeline.code import files_behind
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.manifest import Lineage, TrainingData, VictimModel
from floodwall.runtime.registry import FORMAT, NAME, Pointer, Registry
from floodwall.support.files import open_like_its_parent, write_json
from floodwall.workspace.folder import Workspace
from floodwall.workspace.template import PACKAGE, service_file

NEEDS = (
    *("bentoml", "fastapi", "filelock", "httptools", "msgspec", "numba", "numpy", "onnx", "onnxruntime", "polars"),
    *("psutil", "pyarrow", "pydantic", "pyzmq", "ruamel.yaml", "thrift", "tqdm", "uvloop", "xopen"),
)


@dataclass(frozen=True)
class Bento:
    tag: str
    path: str  # within the workspace


def _copy_code(context: Path) -> None:
    for file in files_behind(["service.hosting"]):
        within = Path("floodwall") / file.relative_to(PACKAGE)
        (context / within).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, context / within)
        for package in within.parents[:-1]:
            shutil.copyfile(PACKAGE.parent / package / "__init__.py", context / package / "__init__.py")


def _without_its_data(bundle: Bundle) -> Bundle:
    """No name of a file, source or commit, and none of the settings."""
    manifest = bundle.manifest
    return bundle.changed(
        lineage=Lineage(manifest.lineage.metrics),
        data=TrainingData(bundle.simulated),
        victim=VictimModel(manifest.victim.features, manifest.victim.uses_record_model),
    )


def _assemble(workspace: Workspace, bundle: Bundle, context: Path) -> None:
    """A workspace in miniature. Things are copied in by name, since the real one holds data and may hold secrets."""
    _copy_code(context)
    shutil.copyfile(service_file(workspace), context / "service.py")
    YAML().dump(workspace.params.model_dump(mode="json", include={"serve"}), context / "params.yaml")
    registry = Registry.of(Workspace(context))
    _without_its_data(bundle).save(registry.folder(bundle.version))
    write_json(registry.pointer, Pointer(FORMAT, [bundle.version], []))


def build_bento(workspace: Workspace) -> Bento:
    """Build `floodwall:VERSION` in the workspace's store, replacing any earlier build of it."""
    bundle, home = Registry.of(workspace).champion(), Registry.of(workspace).home
    shutil.rmtree(home / "bentos" / NAME / bundle.version, ignore_errors=True)
    logging.getLogger("bentoml").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as context:
        _assemble(workspace, bundle, Path(context))
        bento = bentoml.build(
            "service:Floodwall",
            name=NAME,
            version=bundle.version,
            build_ctx=context,
            exclude=["__pycache__/"],
            python={"packages": [f"{name}=={version(name)}" for name in NEEDS], "lock_packages": False},
            _bento_store=BentoStore(home / "bentos"),
        )
    open_like_its_parent(Path(bento.path))
    return Bento(str(bento.tag), str(Path(bento.path).relative_to(workspace.root)))
