"""Which of Floodwall's own files a module needs."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import grimp

from floodwall.workspace.template import PACKAGE


@cache
def _imports() -> grimp.ImportGraph:
    return grimp.build_graph("floodwall", exclude_type_checking_imports=True, cache_dir=None)


def _file_of(module: str) -> Path:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def files_behind(modules: Iterable[str]) -> set[Path]:
    """These modules, named from within the package, all that they import at any depth, and any templates."""
    named = {f"floodwall.{module}" for module in modules}
    files = set(map(_file_of, named.union(*map(_imports().find_upstream_modules, named))))
    return files | {template for file in files for template in file.parent.glob("templates/*.html")}
