"""Writing files so that a crash never leaves half of one under the real name."""

import errno
import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from floodwall.errors import RunError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def sync(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _sweep(path: Path) -> None:
    """Delete what killed writers of `path` left behind."""
    import psutil

    for left in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        if (pid := left.suffixes[-2][1:]).isdecimal() and not psutil.pid_exists(int(pid)):
            left.unlink(missing_ok=True)


@contextmanager
def naming_a_full_disk(what: str) -> Iterator[None]:
    """Polars and Arrow each wrap a full disk in errors of their own, and none says where."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        if cause := next((cause for cause in map(os.strerror, _NO_ROOM) if cause in str(error)), None):
            raise RunError(f"Cannot write {what}: {cause}. Make room, and run it again.") from error
        raise


@contextmanager
def replacing(path: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. A `lasting` file also outlives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    if lasting:
        _sweep(path)
    try:
        with naming_a_full_disk(str(path)):
            yield scratch
            if lasting:
                sync(scratch)
            scratch.replace(path)
    except OSError as error:
        if error.filename == str(scratch):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # a file's name need not be UTF-8


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
