"""A load generator for loopback, bounded in count and time. It must cost far less than the servers that it loads."""

import asyncio
import itertools
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import uvloop

from floodwall.support.errors import RunError

MAX_REQUESTS = 5_000_000
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")

Check = Callable[[int, int, bytes], None]  # gets which request it was, and its answer's status and body


class Pace(NamedTuple):
    per_second: float
    p99_ms: float
    requests: int


def post(path: str, body: bytes, media: str = "application/json", accept: str = "application/json") -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {media}\r\nAccept: {accept}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def succeeded(which: int, status: int, body: bytes) -> None:
    if status != 200:
        raise RunError(f"A request got {status}: {body[:300]!r}")


def drive(port: int, requests: Sequence[bytes], seconds: float, connections: int, check: Check = succeeded) -> Pace:
    """Each connection sends its next request as soon as the last is answered."""
    latencies: list[float] = []
    arrivals = itertools.count(0, 0.002)

    async def connection(turn: int) -> None:
        await asyncio.sleep(next(arrivals))  # all at once, and one worker would accept them all
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
        while (sent := time.perf_counter()) < started + seconds and len(latencies) < MAX_REQUESTS:
            writer.write(requests[which := (turn := turn + 1) % len(requests)])
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(found[1]) if (found := _LENGTH.search(head)) else 0)
            latencies.append(time.perf_counter() - sent)
            check(which, int(head[9:12]), body)
        writer.close()

    async def together() -> None:
        async with asyncio.timeout(seconds + 120):
            await asyncio.gather(*(connection(at * len(requests) // connections) for at in range(connections)))

    started = time.perf_counter()
    uvloop.run(together())
    elapsed = time.perf_counter() - started
    return Pace(len(latencies) / elapsed, float(np.quantile(latencies, 0.99)) * 1000, len(latencies))
