"""Routing and access. Only health checks and metrics reach the application underneath."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from floodwall.api.access import TOKEN, admits
from floodwall.api.admission import Door, RefusalError
from floodwall.api.bodies import ARROW_STREAM, JSON, as_arrow, as_json, tables_in
from floodwall.api.champion import Follower
from floodwall.api.gathering import Gatherer
from floodwall.api.metrics import Metrics
from floodwall.api.openapi import document
from floodwall.errors import InputError, TooLargeError
from floodwall.monitoring.log import TrafficLog
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import Judged, judge
from floodwall.traffic.containers import PACKED
from floodwall.traffic.reader import to_batch
from floodwall.traffic.table import Table
from floodwall.workspace import Workspace

HEALTH = ("/livez", "/readyz", "/healthz")
INLINE_BYTES = 1 << 15  # for less, a thread would cost more than the work
POLL_SECONDS = 0.5


class Api:
    def __init__(self, inner: ASGIApp, workspace: Workspace, traffic: Path | None) -> None:
        limits = workspace.params.serve
        self._inner, self._limits = inner, limits
        self._token = os.environ.get(TOKEN, "").strip().encode()
        self._metrics = Metrics()
        self._champion = Follower(workspace.registry, self._metrics.switched)
        self._log = TrafficLog(traffic or Path(), limits.log_mb << 20 if traffic else 0, workspace.params.data.labels)
        self._door, self._together = Door(limits), Gatherer(self._judge)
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

    def _judge(self, table: Table, bundle: Bundle) -> Judged:
        batch = to_batch(table, bundle.extra)
        judged = judge(bundle, batch, parallel=False)  # the other cores have their own workers
        self._log.offer(batch)
        return judged

    async def _score(self, headers: dict[bytes, bytes], receive: Receive) -> Response:
        is_json = b"json" in headers.get(b"content-type", b"").lower()
        wanted = ARROW_STREAM if b"arrow" in headers.get(b"accept", b"") else JSON
        with ExitStack() as held:
            body, bundle = await self._door.admit(headers, receive, held), self._champion.bundle
            tables = tables_in(body, is_json, bundle, self._limits)

            def answer(parts: Iterable[Judged]) -> Response:
                judged = Judged.joined(list(parts))
                self._metrics.scored(judged.codes)
                content = (as_json if wanted == JSON else as_arrow)(judged, bundle)
                return Response(content, headers={"Floodwall-Model": bundle.version}, media_type=wanted)

            if is_json and len(body) <= INLINE_BYTES and not body.startswith(PACKED):
                held.close()  # it is answered in this turn of the loop, so a burst of them is no pile-up
                return answer([await self._together(table, bundle) for table in tables])
            return await asyncio.to_thread(answer, (self._judge(table, bundle) for table in tables))
