"""Editing a workspace's params.yaml, and keeping its comments and layout."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from floodwall.sources.folders import find_files
from floodwall.support.errors import InputError
from floodwall.support.files import write_text
from floodwall.support.settings import load
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params

# DVC knows no defaults, so what dvc.yaml names must be in the file. A section that it names whole may be empty.
_VALUES = (
    "seed",
    "detectors",
    "baseline",
    "data.source",
    "threshold.target_fpr",
    "gate.scenarios",
    "context.scenarios",
)
_SECTIONS = (
    *("simulate", "select", "generate", "hybrid", "victim", "evaluate", "promote", "controls"),
    *("network", "serve"),
)


@contextmanager
def _editing(workspace: Workspace) -> Iterator[Any]:
    path, yaml = workspace.root / "params.yaml", YAML()
    load(Params, path)  # which says why, if it cannot be read
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    text = path.read_text("utf-8-sig")
    written = yaml.load(text)
    comments, written = ("", written) if written else (text + "\n", {})
    before = repr(written)
    yield written
    if repr(written) != before:
        yaml.dump(written, dumped := io.StringIO())
        write_text(path, comments + dumped.getvalue())


def _section(written: Any, name: str) -> Any:
    if written.get(name) is None:
        written[name] = {}
    return written[name]


def add_what_dvc_needs(workspace: Workspace) -> None:
    defaults = Params().model_dump(mode="json")
    with _editing(workspace) as written:
        for name in _VALUES:
            section, _, key = name.rpartition(".")
            within, default = (_section(written, section), defaults[section]) if section else (written, defaults)
            if within.get(key) is None:
                within[key] = default[key]
        for name in _SECTIONS:
            written.setdefault(name, {})


def set_source(workspace: Workspace, data: Path) -> None:
    find_files(data)
    data = data.resolve()
    if workspace.root.is_relative_to(data):
        raise InputError(f"{data} contains the workspace itself. Put the data in a folder of its own.")
    source = data.relative_to(workspace.root) if data.is_relative_to(workspace.root) else data
    with _editing(workspace) as written:
        _section(written, "data")["source"] = DoubleQuotedScalarString(str(source))
