"""The console's routes."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from floodwall.monitoring.history import details, entries
from floodwall.monitoring.history.database import StoreError
from floodwall.service.access import RequireToken
from floodwall.service.console import wording
from floodwall.service.console.chart import chart_of
from floodwall.service.console.guard import Guard
from floodwall.service.console.metrics import Metrics
from floodwall.service.console.views import Views
from floodwall.support.clock import moment

if TYPE_CHECKING:
    from floodwall.service.daemon.daemon import Daemon

RECENT, A_PAGE, LISTED, MOST_LISTED = 8, 50, 1000, 10_000
WORDS: dict[str, entries.Word] = {"confirm": "confirmed", "dismiss": "dismissed"}

_PAGES = Environment(loader=PackageLoader("floodwall.service.console"), autoescape=True, undefined=StrictUndefined)
_PAGES.filters.update(when=moment, lasting=wording.lasting, scaled=wording.scaled, count="{:,.0f}".format)


def _page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_PAGES.get_template(template).render(now=time.time(), **values), status)


def _number(request: Request, name: str, default: int, least: int, most: int) -> int:
    with suppress(ValueError):
        if least <= (number := int(request.query_params.get(name, default))) <= most:
            return number
    raise HTTPException(400, f"{name} must be a whole number from {least} to {most:,}.")


def _refuse(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 503 if isinstance(error, StoreError) else 404
    text = error.detail if isinstance(error, HTTPException) else str(error)
    if request.url.path.startswith("/v1/"):
        return JSONResponse({"error": text}, status)
    return _page("error.html", status, text=text)


class _Console:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._views, self._registry = daemon, Views(daemon), CollectorRegistry()
        self._registry.register(Metrics(daemon))

    def first_screen(self, _: Request) -> Response:
        views, attacks = self._views, self._views.still_open()
        in_memory, shown = self._daemon.keeper.in_memory(), attacks[:A_PAGE]
        charts = {
            one.id: chart_of(in_memory[one.id].details.course, one.last_seen - one.onset)
            for one in shown[:3]
            if one.id in in_memory
        }
        recent = [one for one in views.latest(RECENT + len(shown)) if one.ended][:RECENT]
        more = {"banned": views.still_banned()[:A_PAGE], "recent": recent, "reports": views.reports(), "charts": charts}
        return _page("home.html", daemon=self._daemon, attacks=shown, attacked=len(attacks), **more)

    def history(self, request: Request) -> Response:
        number = _number(request, "page", 1, 1, 10**6)
        found = self._views.latest(A_PAGE + 1, (number - 1) * A_PAGE)
        return _page("history.html", found=found[:A_PAGE], number=number, has_more=len(found) > A_PAGE)

    def incident(self, request: Request) -> Response:
        stored, deeds = self._views.one(request.path_params["id"])
        entry, kept, is_for_a_customer = stored.entry, stored.details, request.url.path.endswith("/report")
        page = _page(
            "customer.html" if is_for_a_customer else "incident.html",
            entry=entry,
            details=kept,
            chart=chart_of(kept.course, (entry.ended or kept.event.time) - entry.onset),
            evidence=wording.evidence_in_words(kept.event),
            timeline=sorted([*kept.timeline, *deeds]),
            measures=wording.measures_in_words(deeds),
        )
        if is_for_a_customer and "download" in request.query_params:
            page.headers["content-disposition"] = f'attachment; filename="incident-{entry.id}.html"'
        return page

    def listed(self, request: Request) -> Response:
        most, skipped = _number(request, "limit", LISTED, 1, MOST_LISTED), _number(request, "offset", 0, 0, 10**9)
        return Response(msgspec.json.encode(self._views.latest(most, skipped)), media_type="application/json")

    def shown(self, request: Request) -> Response:
        return JSONResponse(details.as_shown(*self._views.one(request.path_params["id"])))

    def word(self, request: Request) -> Response:
        if (verb := request.path_params["verb"]) not in (*WORDS, "unban"):
            raise HTTPException(404, "An incident can be given confirm, dismiss or unban.")
        database = self._daemon.database
        self._daemon.keeper.save()  # it may have opened only just now
        entry = entries.find(database, request.path_params["id"])
        if verb in WORDS:
            entries.give_word(database, entry, WORDS[verb])
        else:
            entries.release(database, entry)
        return (
            self.shown(request)
            if request.url.path.startswith("/v1/")
            else RedirectResponse(f"/incidents/{entry.id}", 303)
        )

    def report(self, request: Request) -> Response:
        """Only pages, and none from outside the folder."""
        folder = self._daemon.workspace.reports
        with suppress(ValueError, OSError):
            path = (folder / request.path_params["name"]).resolve()
            if path.suffix == ".html" and path.is_relative_to(folder.resolve()) and path.is_file():
                return FileResponse(path)
        raise HTTPException(404, "There is no such report.")

    def metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    async def is_live(self, _: Request) -> Response:
        return Response(status_code=503 if self._daemon.is_stalled else 200)

    async def is_ready(self, _: Request) -> Response:
        return Response(status_code=200 if self._daemon.is_ready and not self._daemon.is_stalled else 503)


def build_app(daemon: Daemon) -> Starlette:
    for template in _PAGES.list_templates(["html"]):  # or the first request waits for them to be compiled
        _PAGES.get_template(template)
    console, script = _Console(daemon), Path(__file__).with_name("templates") / "console.js"
    routes = [
        Route("/", console.first_screen),
        Route("/incidents", console.history),
        *(Route(path, console.incident) for path in ("/incidents/{id}", "/incidents/{id}/report")),
        Route("/v1/incidents", console.listed),
        Route("/v1/incidents/{id}", console.shown),
        *(Route(f"{under}/incidents/{{id}}/{{verb}}", console.word, methods=["POST"]) for under in ("", "/v1")),
        Route("/reports/{name:path}", console.report),
        Route("/console.js", lambda _: FileResponse(script)),
        Route("/metrics", console.metrics),
        Route("/livez", console.is_live),
        Route("/readyz", console.is_ready),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(RequireToken, challenge='Basic realm="Floodwall"'), Middleware(Guard)],
        exception_handlers=dict.fromkeys((HTTPException, StoreError, entries.UnknownIncidentError), _refuse),
    )
