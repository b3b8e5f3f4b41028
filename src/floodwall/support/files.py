"""Writing files so that a crash never leaves half of one under the real name."""

import errno
import glob
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from floodwall.support.errors import RunError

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


def _keep_access(old: Path, new: Path) -> None:
    """Give `new` the mode and any access list of `old`, and its owner and group as far as this account may."""
    before = old.stat()
    for owner, group in ((before.st_uid, -1), (-1, before.st_gid)):
        with suppress(PermissionError):
            os.chown(new, owner, group)
    shutil.copystat(old, new)
    os.utime(new)  # copystat brought the old times too


@contextmanager
def replacing(path: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. A `lasting` file also outlives a power cut."""
    target = path.resolve() if path.is_symlink() else path
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    if lasting:
        _sweep(target)
    try:
        with naming_a_full_disk(str(path)):
            if target.is_file():
                scratch.touch(0o600)  # what replaces a private file must not be readable meanwhile
            yield scratch
            if lasting:
                sync(scratch)
            if target.is_file():
                _keep_access(target, scratch)
            scratch.replace(target)
    except OSError as error:
        if error.filename == str(scratch):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def open_like_its_parent(folder: Path) -> None:
    """BentoML builds a folder in a private scratch place, and keeps that mode when it stores it."""
    shutil.copymode(folder.parent, folder)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # a file's name need not be UTF-8


def write_json(path: Path, value: Any) -> None:
    """`value` may hold dataclasses."""
    write_text(path, json.dumps(msgspec.to_builtins(value), indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_as[T](path: Path, kind: type[T]) -> T:
    """What `write_json` wrote, as the typed object that it was."""
    return msgspec.convert(read_json(path), kind)
