"""From the files, folders and pipes that a command is given to the files that it reads."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Literal

from floodwall.sources.folders import find_files
from floodwall.sources.magic import holds_packets, is_capture
from floodwall.sources.readers import HERE, Readers
from floodwall.support.errors import InputError
from floodwall.support.progress import say

NAMED = 5  # of the files passed over


def _in_folder(folder: Path, kind: Literal["records"] | None) -> list[Path]:
    files, passed_over = find_files(folder)
    paths = []
    for file in files:
        if kind and holds_packets(file.path):
            passed_over.append(str(file.name))
        else:
            paths.append(file.path)
    if not paths:
        raise InputError(f"{folder} holds no {kind}. Give files that this command reads, or a folder of them.")
    if passed_over:
        more = f" and {len(passed_over) - NAMED:,} more" if len(passed_over) > NAMED else ""
        say(f"{folder}: passed over {', '.join(passed_over[:NAMED])}{more}, which this command does not read.")
    return paths


def files_in(paths: Sequence[Path], kind: Literal["records"] | None = None) -> list[Path]:
    """Each file once, in the order given. From a folder come the files of that `kind`, at any depth."""
    files = [file for path in paths for file in (_in_folder(path, kind) if path.is_dir() else [path])]
    return list({file.resolve(): file for file in files}.values())


Reading = Literal["packets", "outer-packets", "exports"]


def are_packets(paths: Sequence[Path], reading: Reading | None, readers: Readers = HERE) -> bool:
    """Whether these are captures to be metered, and not flows already. `reading` is the user's word on captures."""
    captures = [path for path in paths if reading != "exports" and is_capture(path)]
    of_packets = set(captures if reading else compress(captures, readers.answers(holds_packets, captures)))
    by_kind = {path in of_packets: path for path in paths}
    if len(by_kind) > 1:
        raise InputError(f"{by_kind[True]} holds packets and {by_kind[False]} does not. Give one kind at a time.")
    return True in by_kind
