"""Taking a request in, or refusing it: its headers, its body, and a slot for it."""

import asyncio
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive

from floodwall.api.bodies import JSON
from floodwall.api.limits import Allowance
from floodwall.params import ServeParams
from floodwall.traffic.containers import PACKED

LARGE_BYTES = 16 << 20
PACKING = 32  # how much larger a gzipped body is taken to be
STALL_SECONDS = 30

# Formats are told by their first bytes; the media type only has to be one that could hold records.
_MEDIA = re.compile(b"json|csv|text/plain|tab-separated|parquet|arrow|octet-stream|zip|urlencoded")


class RefusalError(Exception):
    def __init__(self, status: int, message: str, **headers: str) -> None:
        self.response = Response(to_json({"error": message}), status, headers, JSON)


class Slots:
    def __init__(self, count: int, kind: str) -> None:
        self._free, self._kind = count, kind

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._free:
            raise RefusalError(429, f"Too many {self._kind} are in flight. Try again.", **{"Retry-After": "1"})
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1


async def _next_part(receive: Receive) -> tuple[bytes, bool]:
    """Part of the body, and whether there is more."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            message = await receive()
    except TimeoutError:
        raise RefusalError(408, "The body stopped arriving.", Connection="close") from None
    if message["type"] == "http.disconnect":
        raise RefusalError(400, "The client left before its body was whole.")
    return message.get("body", b""), message.get("more_body", False)


class Door:
    def __init__(self, limits: ServeParams) -> None:
        self._allowance = Allowance(limits)
        self._requests = Slots(limits.max_requests, "requests")
        self._large = Slots(limits.max_large_requests, "large requests")

    async def admit(self, headers: Mapping[bytes, bytes], receive: Receive, held: ExitStack) -> bytes:
        """The body. Its slots are kept in `held`, and a large one takes a second."""
        if not _MEDIA.search(headers.get(b"content-type", b"text/csv").lower()):
            raise RefusalError(415, "Content-Type must name JSON, CSV, Parquet or Arrow.")
        if headers.get(b"content-encoding", b"gzip").lower() not in (b"gzip", b"identity"):
            raise RefusalError(415, "Content-Encoding must be gzip, or absent.")
        held.enter_context(self._requests.taken())

        body, declared = io.BytesIO(), int(headers.get(b"content-length", 0))
        packed, large, more = False, False, True
        while True:
            self._allowance.check(size := max(declared, body.tell()))
            if not large and size * (PACKING if packed else 1) > LARGE_BYTES:
                large = True
                held.enter_context(self._large.taken())
            if not more:
                return body.getvalue()
            part, more = await _next_part(receive)
            body.write(part)
            packed = not more and body.getvalue().startswith(PACKED)
