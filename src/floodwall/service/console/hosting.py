"""Serving the console from a thread of the daemon."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import uvicorn

from floodwall.service.access import require_token_for
from floodwall.service.console.app import build_app
from floodwall.support.errors import InputError

if TYPE_CHECKING:
    from floodwall.service.daemon.daemon import Daemon

USUAL_PORT = 8300
MAX_CONNECTIONS = 200


def _listener(host: str, port: int | None) -> socket.socket:
    """A busy port that nobody asked for must not keep detection from starting."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError):
        return socket.create_server((host, port or USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port or USUAL_PORT}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None


@contextmanager
def console(daemon: Daemon, host: str, port: int | None) -> Iterator[str]:
    """Yield its address."""
    require_token_for(host)
    listener = _listener(host, port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an ACK
    options = {"log_level": "warning", "lifespan": "off", "ws": "none", "loop": "asyncio", "proxy_headers": False}
    server = uvicorn.Server(uvicorn.Config(build_app(daemon), limit_concurrency=MAX_CONNECTIONS, **options))  # type: ignore[arg-type]
    (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    finally:
        server.should_exit = server.force_exit = True
        thread.join(1)
