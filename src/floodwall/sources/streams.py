"""Opening a file, a pipe or a request's body as plain bytes, however it was compressed."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

STDIN = Path("-")
HEAD_BYTES = 1 << 16


class DamagedStreamError(ValueError):
    """Compressed bytes that cannot be unpacked. Those that merely stop short raise EOFError."""


class _Unpacking(io.RawIOBase):
    """Gives one kind of error for damage, where each compression library has its own."""

    def __init__(self, unpacker: Any) -> None:
        self._unpacker = unpacker

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._unpacker.readinto1(buffer)
        except EOFError, MemoryError:
            raise
        except Exception as error:
            raise DamagedStreamError(error) from error


def unpacked(stream: IO[bytes]) -> IO[bytes]:
    """The stream itself, unless its first bytes show gzip, zstd, xz or bzip2."""
    unpacker = xopen(stream, "rb", threads=0)
    return stream if unpacker is stream else io.BufferedReader(_Unpacking(unpacker), HEAD_BYTES)


def head(stream: IO[bytes]) -> bytes:
    """The next bytes, without using them up."""
    if isinstance(stream, io.BufferedReader):
        return stream.peek(HEAD_BYTES)
    found = stream.read(HEAD_BYTES)
    stream.seek(-len(found), io.SEEK_CUR)
    return found


def is_pipe(path: Path) -> bool:
    return path == STDIN or path.is_fifo() or path.is_char_device()


def name_of(path: Path) -> str:
    return "Standard input" if path == STDIN else str(path)


class _Replaying(io.RawIOBase):
    """Gives `first`, and then a stream. It adds what it gives to any `copy`."""

    def __init__(self, first: bytes, stream: Any, copy: bytearray | None = None) -> None:
        self._first, self._stream, self._copy = io.BytesIO(first), stream, copy

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Not readinto1, which waits for more even when it has some in its own buffer.
        found = self._first.read(len(buffer)) or self._stream.read1(len(buffer))
        buffer[: len(found)] = found
        if self._copy is not None:
            self._copy += found
        return len(found)


_PIPES: dict[Path, IO[bytes]] = {}


def _pipe(path: Path) -> IO[bytes]:
    """A pipe can be opened only once. It is never closed, since a live run may end while a thread still reads it."""
    if path not in _PIPES:
        descriptor = 0 if path == STDIN else os.open(path, os.O_RDONLY)
        _PIPES[path] = unpacked(open(descriptor, "rb", HEAD_BYTES, closefd=False))  # noqa: SIM115
    return _PIPES[path]


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    if is_pipe(path):
        yield _pipe(path)
        return
    # By its descriptor, or xopen would trust the name: browsers unpack a download and leave it called .gz.
    with path.open("rb") as named, open(named.fileno(), "rb", HEAD_BYTES, closefd=False) as file:
        yield unpacked(file)


@contextmanager
def rewound_afterwards(path: Path) -> Iterator[IO[bytes]]:
    """For a look ahead. Even a pipe will then be read from its start."""
    with opened(path) as stream:
        seen = bytearray()
        yield io.BufferedReader(_Replaying(b"", stream, seen), HEAD_BYTES)
        if is_pipe(path):
            _PIPES[path] = io.BufferedReader(_Replaying(bytes(seen), stream), HEAD_BYTES)
