"""Answering POST /v1/score.

A small JSON body is scored on the event loop. Any other goes to a thread, in one of two queues, so that a large
request never holds up a small one. Which it is shows only once it is measured, so each begins in the small queue.
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request
from starlette.responses import Response

from floodwall.monitoring.log import TrafficLog
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import Judged, judge
from floodwall.service.answers import ARROW_STREAM, JSON, PART_ROWS, as_arrow, as_json
from floodwall.service.bodies import is_plain_json, tables_in
from floodwall.service.gathering import Gatherer, in_fewer_tables
from floodwall.service.limits import Limits
from floodwall.service.measuring import ROW_BYTES, claim_for
from floodwall.service.memory import Budget, Claim
from floodwall.service.metrics import Metrics
from floodwall.service.refusals import busy
from floodwall.service.transfer import FREE_BYTES, LargeAnswer, receive_body
from floodwall.sources.tables.reader import to_batch
from floodwall.sources.tables.table import Table
from floodwall.support.errors import InputError, TooLargeError
from floodwall.workspace.params import ServeParams

SMALL = Limits(megabytes=4, rows=50_000)
SMALL_THREADS = 2
EXPLAINED_ROWS = 10_000  # at most, since each costs as much as a hundred scores


def _explains(request: Request) -> bool:
    if not request.scope["query_string"]:
        return False
    if (asked := request.query_params.get("explain", "false").lower()) not in ("true", "1", "false", "0"):
        raise InputError("explain must be true or false.")
    return asked in ("true", "1")


class Scoring:
    def __init__(self, params: ServeParams, log: TrafficLog, metrics: Metrics) -> None:
        self._log, self._metrics = log, metrics
        self._limits, self._budget = Limits(params.max_body_mb, params.max_rows), Budget(params.max_memory_mb)
        self._small = Limits(min(SMALL.megabytes, params.max_body_mb), min(SMALL.rows, params.max_rows))
        self._explainable = Limits(params.max_body_mb, min(EXPLAINED_ROWS, params.max_rows))
        self._small_queue = ThreadPoolExecutor(SMALL_THREADS)
        self._large_queue = ThreadPoolExecutor(params.max_large_requests)
        self._free_places = params.max_requests  # in both queues together
        self._together = Gatherer(self._judge)

    def _judge(self, table: Table, bundle: Bundle, explain: bool = False) -> Judged:
        batch = to_batch(table, bundle.extra)
        judged = judge(bundle, batch, parallel=False, explain=explain)  # the other cores have their own workers
        self._log.offer(batch)
        return judged

    def _judge_all(self, tables: Iterable[Table], bundle: Bundle, claim: Claim, body_bytes: int) -> Judged:
        judged = Judged.joined([self._judge(table, bundle) for table in in_fewer_tables(tables)])
        claim.resize(min(claim.held, body_bytes + ROW_BYTES * len(judged)))  # before this thread takes its next request
        return judged

    def _if_small(self, body: bytes, content_type: str, bundle: Bundle, claim: Claim) -> Judged | None:
        try:
            claim_for(body, self._is_json(body, content_type), self._small, claim)
            # All are read first, so that none is logged twice.
            tables = list(tables_in(body, content_type, bundle.extra, self._small))
        except TooLargeError:
            claim.resize(len(body))
            return None
        return self._judge_all(tables, bundle, claim, len(body))

    def _large(self, body: bytes, content_type: str, bundle: Bundle, claim: Claim) -> Judged:
        claim_for(body, self._is_json(body, content_type), self._limits, claim)
        tables = tables_in(body, content_type, bundle.extra, self._limits)
        return self._judge_all(tables, bundle, claim, len(body))

    def _explained(self, body: bytes, content_type: str, bundle: Bundle, claim: Claim) -> Judged:
        claim_for(body, self._is_json(body, content_type), self._explainable, claim)
        tables = list(tables_in(body, content_type, bundle.extra, self._explainable))
        return Judged.joined([self._judge(table, bundle, explain=True) for table in tables])

    @staticmethod
    def _is_json(body: bytes, content_type: str) -> bool:
        return "json" in content_type or is_plain_json(body, content_type)

    async def _judged(self, body: bytes, content_type: str, bundle: Bundle, claim: Claim, explain: bool) -> Judged:
        # For a small body, a thread would cost more than the work.
        if len(body) <= FREE_BYTES and not explain and is_plain_json(body, content_type):
            tables = tables_in(body, content_type, bundle.extra, self._limits)
            return Judged.joined([await self._together(table, bundle) for table in tables])
        if not self._free_places:
            raise busy("Too many requests are waiting.")
        self._free_places -= 1
        try:
            run, arguments = asyncio.get_running_loop().run_in_executor, (body, content_type, bundle, claim)
            if explain:
                return await run(self._large_queue, self._explained, *arguments)
            judged = None
            if len(body) <= self._small.megabytes << 20:
                judged = await run(self._small_queue, self._if_small, *arguments)
            return judged or await run(self._large_queue, self._large, *arguments)
        finally:
            self._free_places += 1

    async def answer(self, request: Request, bundle: Bundle) -> Response:
        headers, claim = request.headers, Claim(self._budget)
        try:
            body = await receive_body(headers, request.receive, self._limits, claim)
            judged = await self._judged(
                body, headers.get("content-type", "").lower(), bundle, claim, _explains(request)
            )
        except BaseException:
            claim.resize(0)
            raise
        self._metrics.scored(judged.codes)
        media_type, write = (ARROW_STREAM, as_arrow) if "arrow" in headers.get("accept", "") else (JSON, as_json)
        about = {"Floodwall-Model": bundle.version}
        if len(judged) > PART_ROWS:
            claim.resize(min(claim.held, ROW_BYTES * len(judged)))
            return LargeAnswer(write(judged, bundle), claim, about, media_type)
        claim.resize(0)
        return Response(b"".join(write(judged, bundle)), headers=about, media_type=media_type)
