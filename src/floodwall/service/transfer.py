"""Taking a request's body in and sending a large answer out. A slow caller holds only the bytes that are its own."""

import asyncio
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from floodwall.service.limits import Limits
from floodwall.service.memory import Claim
from floodwall.service.refusals import RefusalError

FREE_BYTES = 1 << 15  # a body this small is not counted, so that large ones can never crowd it out
PAUSE_SECONDS = 30
WHOLE_SECONDS = 600  # for a body to arrive, and again for its answer to be read

# Formats and compression are told by their first bytes; the headers only have to name ones that could be right.
_MEDIA = re.compile("json|csv|text/plain|tab-separated|parquet|arrow|octet-stream|zip|zstd|xz|pcap|ipfix|urlencoded")
_ENCODINGS = ("identity", "gzip", "zstd")


async def receive_body(headers: Headers, receive: Receive, limits: Limits, claim: Claim) -> bytes:
    if not _MEDIA.search(headers.get("content-type", "text/csv").lower()):
        raise RefusalError(415, "Content-Type must name JSON, CSV, Parquet, Arrow, pcap or IPFIX.")
    if headers.get("content-encoding", "identity").lower() not in _ENCODINGS:
        raise RefusalError(415, "Content-Encoding must be gzip or zstd, or absent.")
    limits.check_bytes(int(headers.get("content-length", 0)))

    body, more, now = io.BytesIO(), True, asyncio.get_running_loop().time
    deadline = now() + WHOLE_SECONDS
    while more:
        try:
            async with asyncio.timeout_at(min(now() + PAUSE_SECONDS, deadline)):
                message = await receive()
        except TimeoutError:
            raise RefusalError(408, "The body stopped arriving, or came too slowly.", {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "The client left before its body was whole.")
        part, more = message.get("body", b""), message.get("more_body", False)
        if (size := body.tell() + len(part)) > FREE_BYTES:
            limits.check_bytes(size)
            claim.resize(size)
        body.write(part)
    return body.getvalue()


class LargeAnswer(StreamingResponse):
    """Written a part at a time, as fast as the caller reads it. Its claim ends when it does."""

    def __init__(self, parts: Iterator[bytes], claim: Claim, headers: dict[str, str], media_type: str) -> None:
        super().__init__(parts, headers=headers, media_type=media_type)
        self._claim = claim

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(TimeoutError):  # the server then drops the connection
                async with asyncio.timeout(WHOLE_SECONDS):
                    await super().__call__(scope, receive, send)
        finally:
            self._claim.resize(0)
