"""Building a Bento: the champion's graphs and the code that serves them, and nothing else."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ruamel.yaml import YAML

from floodwall.pipeline.code import files_behind
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.manifest import Lineage, TrainingData, VictimModel
from floodwall.runtime.registry import FORMAT, NAME, Pointer, Registry
from floodwall.support.errors import RunError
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
    packages = {"packages": [f"{name}=={version(name)}" for name in NEEDS], "lock_packages": False}
    recipe = {"service": "service:Floodwall", "name": NAME, "exclude": ["__pycache__/"], "python": packages}
    YAML().dump(recipe, context / "bentofile.yaml")


def build_bento(workspace: Workspace) -> Bento:
    """Build `floodwall:VERSION` in the workspace's store, replacing any earlier build of it."""
    bundle, home = Registry.of(workspace).champion(), Registry.of(workspace).home
    folder = home / "bentos" / NAME / bundle.version
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as context:
        _assemble(workspace, bundle, Path(context))
        # In a process of its own, since BentoML reads BENTOML_HOME only once.
        command = [sys.executable, "-m", "bentoml", "build", "--version", bundle.version, "--output", "tag"]
        env = dict(os.environ, BENTOML_HOME=str(home))
        built = subprocess.run(command, cwd=context, env=env, capture_output=True, text=True)
    if built.returncode:
        raise RunError(f"BentoML could not build the Bento.\n{built.stdout}{built.stderr}")
    open_like_its_parent(folder)
    return Bento(f"{NAME}:{bundle.version}", str(folder.relative_to(workspace.root)))
