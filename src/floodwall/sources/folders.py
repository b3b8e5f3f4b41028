"""Finding the training files under `data.source`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from floodwall.sources.magic import IPFIX_FILE, holds_packets, is_capture
from floodwall.sources.streams import DamagedStreamError, head, is_pipe, opened
from floodwall.sources.tables.containers import ARROW, LOG_ENDINGS, PARQUET, RECORD_ENDINGS, is_clutter
from floodwall.sources.tables.headers import find_header
from floodwall.sources.tables.json_lines import JSON_START, json_log_in
from floodwall.support.errors import InputError

RULES = "labels.yaml"
ENDINGS = (*RECORD_ENDINGS, ".pcap", ".pcapng", ".cap")


@dataclass(frozen=True)
class DataFile:
    path: Path
    name: PurePosixPath  # under data.source
    source: str

    def matches(self, pattern: str) -> bool:
        """By source, by folder, or by a shell pattern for the file's name or path."""
        names = (self.source, self.name.name, *map(str, (self.name, *self.name.parents)))
        return any(fnmatchcase(name, pattern.rstrip("/")) for name in names)


def _is_log(path: Path) -> bool:
    """Zeek's folder has other logs than conn.log, and any folder may have notes."""
    with opened(path) as stream, suppress(InputError, EOFError, ValueError):
        return bool(json_log_in(head(stream)) if JSON_START.match(head(stream)) else find_header(stream, "").log)
    return False


def holds_flows(path: Path) -> bool:
    """Whether it is an export or a log that can be read twice, as adding context takes. Only its start is read."""
    if is_pipe(path) or holds_packets(path):
        return False
    try:
        with opened(path) as stream:
            start = head(stream)
    except EOFError, DamagedStreamError:  # its reader names the damage
        return False
    return (
        is_capture(path) or start.startswith(IPFIX_FILE) or (not start.startswith((PARQUET, *ARROW)) and _is_log(path))
    )


def _is_traffic(path: Path) -> bool:
    """Rotation adds a number to a name, as in flows.csv.1, and tcpdump names a capture whatever it is told to."""
    names = (path.name.lower(), path.name.lower().rstrip("0123456789.-_"))
    if any(re.sub(r"\.(gz|zst|xz|bz2)$", "", name).endswith(LOG_ENDINGS) for name in names):
        return _is_log(path) or is_capture(path)
    return any(name.endswith(ENDINGS) or name.startswith("nfcapd") for name in names) or (
        path.is_file() and is_capture(path)
    )


def _raise(error: OSError) -> None:
    raise error


def _walk(root: Path) -> Iterator[Path]:
    """Every file, through linked folders too. A folder that cannot be read is an error."""
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_clutter(PurePosixPath(name)) and name != "lost+found"]
        if any(Path(folder).samefile(above) for above in Path(folder).parents if above.is_relative_to(root)):
            raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
        yield from (Path(folder, name) for name in names)


def find_files(root: Path) -> tuple[list[DataFile], list[str]]:
    """The files to read, each subfolder being one source, and the names of those passed over."""
    if root.is_file():
        return [DataFile(root, PurePosixPath(root.name), root.stem)], []
    if not root.is_dir():
        raise InputError(f"{root} does not exist. Set data.source in params.yaml to a flow file or a folder of them.")
    files, passed_over = [], []
    for path in sorted(_walk(root)):
        if is_clutter(name := PurePosixPath(path.relative_to(root).as_posix())):
            continue
        if str(name) != os.fsencode(name).decode(errors="replace"):
            raise InputError(f"{root} holds {str(name)!a}, whose name is not UTF-8. Rename it.")
        if _is_traffic(path):
            files.append(DataFile(path, name, name.parts[0] if len(name.parts) > 1 else root.resolve().name))
        elif path.name != RULES:
            if re.fullmatch(r"labels?\.ya?ml(\.txt)?", path.name.lower()):
                raise InputError(f"{path} would not be read as label rules. Rename it to {RULES}.")
            passed_over.append(str(name))
    if not files:
        raise InputError(
            f"{root} holds no {', '.join(ENDINGS)} file, and no flow log. Name a folder of flow files or captures."
        )
    return files, passed_over


def check_patterns(patterns: Sequence[str], files: Sequence[DataFile], where: str) -> None:
    for pattern in patterns:
        if not any(file.matches(pattern) for file in files):
            raise InputError(f'{where}: "{pattern}" matches no source or file. One of them is {files[0].name}.')


def linked_files(root: Path) -> list[Path]:
    """The files under `root` that are reached through a linked folder."""
    if not root.is_dir():
        return []
    real = root.resolve()
    return [path for path in _walk(root) if path.parent.resolve() != real / path.parent.relative_to(root)]
