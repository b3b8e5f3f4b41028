"""Writing files so that a crash never leaves half of one under the real name."""

import errno
import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
def replacing(path: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. A `lasting` file also outlives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    if lasting:
        _sweep(path)
    try:
        yield scratch
        if lasting:
            sync(scratch)
        scratch.replace(path)
    except Exception as error:
        # Polars and Arrow each wrap a full disk in errors of their own, and none names the file.
        if code := next((code for code in _NO_ROOM if os.strerror(code) in str(error)), None):
            raise OSError(code, f"Cannot write {path}: {os.strerror(code)}. Make room, and run it again") from error
        if isinstance(error, OSError) and error.filename == str(scratch):
            raise OSError(error.errno, error.strerror, str(path)) from error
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
