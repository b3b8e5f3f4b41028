"""Building a Bento: the champion's graphs and the code that serves them, and nothing else."""

import logging
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bentoml
from bentoml._internal.bento import BentoStore  # the only way to name a store other than the global one
from ruamel.yaml import YAML

import floodwall
from floodwall.files import write_json
from floodwall.runtime.bundle import FORMAT, Bundle
from floodwall.runtime.registry import NAME, Registry
from floodwall.workspace import Workspace

NEEDS = (
    "bentoml",
    "httptools",
    "msgspec",
    "numba",
    "numpy",
    "onnx",
    "onnxruntime",
    "polars",
    "psutil",
    "pyarrow",
    "pydantic",
    "ruamel.yaml",
    "tqdm",
    "uvloop",
)
CODE = ("api", "features", "monitoring", "runtime", "traffic")


def _assemble(workspace: Workspace, bundle: Bundle, context: Path) -> None:
    """Copy in by name, since the workspace itself holds data and may hold secrets."""
    package = Path(floodwall.__file__).parent
    for part in CODE:
        shutil.copytree(package / part, context / "floodwall" / part, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.glob("*.py"):
        shutil.copy(module, context / "floodwall")
    shutil.copy(workspace.root / "serving" / "service.py", context)

    # A workspace in miniature. Its params keep the limits, and lose every path, label and URL.
    params = workspace.params.model_dump(mode="json")
    params["data"] |= {"source": "none", "labels": {}, "hold_out": []}
    params["operations"]["webhook"] = params["dask"]["scheduler"] = None
    params["detect"] |= dict.fromkeys(("own_networks", "never_drop", "known_bad", "hook"), ())
    YAML().dump(params, context / "params.yaml")
    registry = Registry(context / "registry")
    public = {"lineage": {"metrics": bundle.manifest["lineage"]["metrics"]}, "data": {"simulated": bundle.simulated}}
    public["victim"] = {"features": bundle.manifest["victim"]["features"]}
    Bundle(bundle.manifest | public, bundle.graphs).save(registry.folder(bundle.version))
    write_json(registry.pointer, {"format": FORMAT, "line": [bundle.version], "history": []})


def build_bento(workspace: Workspace) -> dict[str, Any]:
    """Build `floodwall:VERSION` in the workspace's store, replacing any earlier build of it."""
    bundle, home = workspace.registry.champion(), workspace.registry.home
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
    return {"tag": str(bento.tag), "path": str(Path(bento.path).relative_to(workspace.root))}
