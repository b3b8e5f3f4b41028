"""Routing, access and admission. Only health checks and metrics reach the application underneath."""

import asyncio
import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from floodwall.api.access import TOKEN, admits
from floodwall.api.champion import Follower
from floodwall.api.limits import Allowance
from floodwall.api.metrics import Metrics
from floodwall.api.openapi import document
from floodwall.api.scoring import ARROW_STREAM, JSON, score_body
from floodwall.errors import InputError, TooLargeError
from floodwall.monitoring.log import TrafficLog
from floodwall.runtime.scorer import verdict_codes
from floodwall.traffic.containers import GZIP
from floodwall.workspace import Workspace

HEALTH = ("/livez", "/readyz", "/healthz")
INLINE_BYTES, LARGE_BYTES = 1 << 15, 16 << 20
PACKING = 32  # how much larger a gzipped body is taken to be
STALL_SECONDS = 30
POLL_SECONDS = 0.5

# Formats are told by their first bytes; the media type only has to be one that could hold records.
_MEDIA = (
    b"json",
    b"csv",
    b"text/plain",
    b"tab-separated",
    b"parquet",
    b"arrow",
    b"octet-stream",
    b"zip",
    b"urlencoded",
)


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


class Api:
    def __init__(self, inner: ASGIApp, workspace: Workspace, traffic: Path | None) -> None:
        limits = workspace.params.serve
        self._inner, self._limits = inner, limits
        self._token = os.environ.get(TOKEN, "").strip().encode()
        self._metrics = Metrics()
        self._champion = Follower(workspace.registry, self._metrics.switched)
        self._log = TrafficLog(traffic or Path(), limits.log_mb << 20 if traffic else 0, workspace.params.data.labels)
        self._requests = Slots(limits.max_requests, "requests")
        self._large = Slots(limits.max_large_requests, "large requests")
        for chore in (self._champion.refresh, self._log.flush):
            threading.Thread(target=self._repeat, args=[chore], daemon=True).start()

    @staticmethod
    def _repeat(chore: Callable[[], None]) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            chore()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._inner(scope, receive, send)
            self._log.flush()
        elif scope["type"] == "http":
            started = time.perf_counter()
            try:
                answer = await self._route(scope, receive)
            except RefusalError as refusal:
                answer = refusal.response
            except InputError as error:
                answer = RefusalError(413 if isinstance(error, TooLargeError) else 400, str(error)).response
            await answer(scope, receive, send)
            if scope["path"] == "/v1/score" and isinstance(answer, Response):
                self._metrics.answered(answer.status_code, time.perf_counter() - started)

    async def _route(self, scope: Scope, receive: Receive) -> ASGIApp:
        path, headers = scope["path"], dict(scope["headers"])
        if path not in HEALTH and not admits(self._token, headers.get(b"authorization", b""), scope["server"][0]):
            message = f"Send the header 'Authorization: Bearer' with the token that the service has in {TOKEN}."
            raise RefusalError(401, message, **{"WWW-Authenticate": "Bearer"})
        if scope["method"] not in (allowed := ("POST",) if path == "/v1/score" else ("GET", "HEAD")):
            raise RefusalError(405, f"Use {allowed[0]} here. Records go to POST /v1/score.", Allow=", ".join(allowed))

        if path == "/v1/score":
            return await self._score(headers, receive)
        if path in HEALTH or path == "/metrics":
            return self._inner
        if path == "/v1/model":
            return Response(to_json(self._champion.bundle.about()), media_type=JSON)
        if path in ("/openapi.json", "/docs.json"):
            return Response(to_json(document(self._champion.bundle, self._limits, bool(self._token))), media_type=JSON)
        raise RefusalError(404, "There is no such path. /openapi.json lists them.")

    async def _body(self, declared: int, receive: Receive, held: ExitStack) -> bytes:
        """Read the body. A large one also takes one of the slots for those."""
        body, large, more, allowance = io.BytesIO(), False, True, Allowance(self._limits)
        while True:
            allowance.check(size := max(declared, body.tell()))
            if not large and size > LARGE_BYTES:
                large = True
                held.enter_context(self._large.taken())
            if not more:
                return body.getvalue()
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise RefusalError(408, "The body stopped arriving.", Connection="close") from None
            if message["type"] == "http.disconnect":
                raise RefusalError(400, "The client left before its body was whole.")
            body.write(message.get("body", b""))
            more = message.get("more_body", False)

    async def _score(self, headers: dict[bytes, bytes], receive: Receive) -> Response:
        media = headers.get(b"content-type", b"text/csv").lower()
        if not any(kind in media for kind in _MEDIA):
            raise RefusalError(415, "Content-Type must name JSON, CSV, Parquet or Arrow.")
        if headers.get(b"content-encoding", b"gzip").lower() not in (b"gzip", b"identity"):
            raise RefusalError(415, "Content-Encoding must be gzip, or absent.")

        with self._requests.taken(), ExitStack() as held:
            body = await self._body(int(headers.get(b"content-length", 0)), receive, held)
            wanted = ARROW_STREAM if b"arrow" in headers.get(b"accept", b"") else JSON
            packed = body.startswith((GZIP, b"PK"))
            if packed and LARGE_BYTES / PACKING < len(body) <= LARGE_BYTES:
                held.enter_context(self._large.taken())
            if len(body) <= INLINE_BYTES and b"json" in media and not packed:
                return self._answer(body, True, wanted)  # a thread would cost more than the work
            return await asyncio.get_running_loop().run_in_executor(None, self._answer, body, b"json" in media, wanted)

    def _answer(self, body: bytes, is_json: bool, wanted: str) -> Response:
        bundle = self._champion.bundle
        scored = score_body(body, is_json, bundle, self._limits, self._log.offer)
        self._metrics.scored(verdict_codes(bundle, scored.scores))
        content = scored.as_json() if wanted == JSON else scored.as_arrow()
        return Response(content, headers={"Floodwall-Model": bundle.version}, media_type=wanted)
