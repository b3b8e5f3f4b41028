"""Processes that end together."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from floodwall.support.errors import InputError

GRACE_SECONDS = 10
POLL_SECONDS = 0.2


def require_free(host: str, port: int, remedy: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. {remedy}") from None


def is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def end_with(pid: int) -> None:
    """End this process when that one ends, even by SIGKILL."""

    def watch() -> None:
        while is_running(pid):
            time.sleep(POLL_SECONDS)
        os._exit(1)  # nobody is left to wait for a tidier end

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def child(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    output: IO[Any] | None = None,
    own_session: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command, and at the end stop it and everything that it started. In its `own_session`, Ctrl-C misses it."""
    process = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output, start_new_session=own_session)
    try:
        yield process
    finally:
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        for survivor in family:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
        if own_session:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
