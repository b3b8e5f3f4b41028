"""The routes. Only health checks, metrics and the client's schema reach BentoML's application underneath."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from floodwall.monitoring.log import TrafficLog
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.service.access import RequireToken, token
from floodwall.service.answers import ARROW_STREAM, JSON
from floodwall.service.following import Follower
from floodwall.service.metrics import Metrics, forget_dead_workers
from floodwall.service.refusals import RefusalError, refusal_for
from floodwall.service.scoring import Scoring
from floodwall.service.shapes import Answer, Error, Model, request_schemas
from floodwall.support.chores import Chore
from floodwall.support.errors import InputError
from floodwall.workspace.params import Params

POLL_SECONDS = 0.5

_REFUSALS = {
    400: "The body cannot be read, or lacks a column",
    401: "The token is missing or wrong",
    408: "The body stopped arriving",
    413: "Too many bytes or records",
    415: "An unsupported media type or encoding",
    429: "Other requests hold the places or the memory; see Retry-After",
    503: "No model is loaded",
}
_EXPLAIN = {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}
_BODY = {
    JSON: {"schema": {"$ref": "#/components/schemas/Request"}},
    "text/csv": {"schema": {"type": "string"}},
    "application/vnd.apache.parquet": {},
    ARROW_STREAM: {},
    "application/vnd.apache.arrow.file": {},
}


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _REFUSALS[status]} for status in statuses}


async def _refuse(_: Request, error: HTTPException) -> Response:
    return refusal_for(error)


class _AnsweredBy(Response):
    """Whatever another application answers to the same request."""

    def __init__(self, app: Starlette) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def build_app(bentoml_app: Starlette, registry: Registry, params: Params, traffic: Path | None) -> FastAPI:
    """`traffic` is the folder for the log, if one is kept."""
    metrics = Metrics()

    def prepare(old: Bundle | None, fresh: Bundle) -> None:
        fresh.model.warm()  # here, and not in the next request
        metrics.switched(old, fresh)

    champion = Follower(registry, prepare)
    log = TrafficLog(traffic or Path(), params.serve.log_mb << 20 if traffic else 0, params.data.labels)
    scoring = Scoring(params.serve, log, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for work in (champion.refresh, log.flush):
            Chore(work, POLL_SECONDS)
        async with bentoml_app.router.lifespan_context(bentoml_app):
            yield
        log.flush()

    app = FastAPI(
        title="Floodwall",
        version="1",
        description="Scores network flow records for DDoS.",
        openapi_url=None,  # the document is completed below, and FastAPI's pages for it load scripts from outside
        lifespan=lifespan,
        exception_handlers={HTTPException: _refuse},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(RequireToken)

    def loaded() -> Bundle:
        if not champion.bundle:
            raise RefusalError(503, "No model is loaded. The service's log says why.", {"Retry-After": "5"})
        return champion.bundle

    async def score(request: Request) -> Response:
        """Give each record a score and a verdict, in order. Any body may be compressed. Accept may ask for Arrow."""
        started = time.perf_counter()
        try:
            answer = await scoring.answer(request, loaded())
        except (RefusalError, InputError) as error:
            answer = refusal_for(error)
        metrics.answered(answer.status_code, time.perf_counter() - started)
        return answer

    # Starlette's plain route answers, since FastAPI's would add a fifth to a small request. FastAPI's documents it.
    app.add_route("/v1/score", score, ["POST"])
    app.post(
        "/v1/score",
        operation_id="score",
        response_model=Answer,
        responses={200: {"content": {ARROW_STREAM: {}}}, **_refusals(*_REFUSALS)},
        openapi_extra={"requestBody": {"required": True, "content": _BODY}, "parameters": [_EXPLAIN]},
    )(score)

    @app.get("/v1/model", operation_id="model", responses=_refusals(401, 503))
    async def model() -> Model:
        """The model being served."""
        return Model.of(loaded())

    @app.get("/metrics", operation_id="metrics", response_class=Response, responses=_refusals(401))
    async def prometheus_metrics() -> Response:
        """Prometheus metrics, over all workers."""
        forget_dead_workers()
        return _AnsweredBy(bentoml_app)

    @app.get("/readyz", operation_id="ready", responses=_refusals(503), openapi_extra={"security": []})
    @app.head("/readyz", include_in_schema=False)
    async def ready() -> Response:
        """Whether a model is loaded."""
        loaded()
        return _AnsweredBy(bentoml_app)

    @app.get("/livez", operation_id="live", openapi_extra={"security": []})
    @app.api_route("/healthz", methods=["GET", "HEAD"], include_in_schema=False)
    @app.head("/livez", include_in_schema=False)
    async def live() -> Response:
        """Whether the worker is running."""
        return _AnsweredBy(bentoml_app)

    app.add_route("/schema.json", bentoml_app, ["GET"])  # type: ignore[arg-type]  # what BentoML's client asks for

    @app.get("/openapi.json", include_in_schema=False)
    @app.get("/docs.json", include_in_schema=False)
    async def openapi() -> dict[str, Any]:
        document = app.openapi()
        document["components"]["schemas"] |= request_schemas(loaded().extra, params.serve.max_rows)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}] if token() else []}

    return app
