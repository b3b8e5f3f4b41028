"""Finding the training files under `data.source`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from floodwall.errors import InputError
from floodwall.traffic.containers import RECORD_ENDINGS, is_clutter
from floodwall.traffic.magic import CAPTURE_ENDINGS

RULES = "labels.yaml"
ENDINGS = RECORD_ENDINGS + CAPTURE_ENDINGS


@dataclass(frozen=True)
class DataFile:
    path: Path
    name: PurePosixPath  # under data.source
    source: str

    def matches(self, pattern: str) -> bool:
        """By source, by folder, or by a shell pattern for the file's name or path."""
        names = (self.source, self.name.name, *map(str, (self.name, *self.name.parents)))
        return any(fnmatchcase(name, pattern.rstrip("/")) for name in names)


def find_files(root: Path) -> tuple[list[DataFile], list[str]]:
    """The files to read, each subfolder being one source, and the names of those passed over."""
    if root.is_file():
        return [DataFile(root, PurePosixPath(root.name), root.stem)], []
    if not root.is_dir():
        raise InputError(f"{root} does not exist. Set data.source in params.yaml to a flow file or a folder of them.")
    paths = sorted(Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names)
    files, passed_over = [], []
    for path in paths:
        if is_clutter(name := PurePosixPath(path.relative_to(root).as_posix())):
            continue
        if str(name) != os.fsencode(name).decode(errors="replace"):
            raise InputError(f"{root} holds {str(name)!a}, whose name is not UTF-8. Rename it.")
        if path.name.lower().endswith(ENDINGS):
            files.append(DataFile(path, name, name.parts[0] if len(name.parts) > 1 else root.resolve().name))
        elif path.name != RULES:
            if re.fullmatch(r"labels?\.ya?ml(\.txt)?", path.name.lower()):
                raise InputError(f"{path} would not be read as label rules. Rename it to {RULES}.")
            passed_over.append(str(name))
    if not files:
        raise InputError(f"{root} holds no {', '.join(ENDINGS)} file. Set data.source to your flow files.")
    return files, passed_over


def check_patterns(patterns: Sequence[str], files: Sequence[DataFile], where: str) -> None:
    for pattern in patterns:
        if not any(file.matches(pattern) for file in files):
            raise InputError(f'{where}: "{pattern}" matches no source or file. One of them is {files[0].name}.')
