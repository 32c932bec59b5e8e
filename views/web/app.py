"""The addresses. Each page is a shell that fetches its data from the same path under /api."""

import importlib.metadata
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import msgspec
from fastapi import Depends, FastAPI, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, Response
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import NotModifiedResponse
from starlette.types import ASGIApp

from poolstream.sinks.archive.database import Database
from poolstream.views.pages import shell, workflow
from poolstream.views.web import hours, metrics, queue, search, subjects, workflows
from poolstream.views.web.desk import Answer, Desk, refusal
from poolstream.views.web.guard import Guard
from poolstream.views.web.visit import Site, Times, Visit

_FOLDER = Path(__file__).parent
_ASSETS = ("site.js", "frame.css", "frame.js", "answers.js", "subjects.js")
_NO_DATA = "/api/no-such-page"  # under /api, the path of what is no page may be that of a part
_TIME = "Epoch seconds, ISO 8601, or an age such as 24h."
_DESCRIPTION = "The data of each page, at its path under /api. Times are epoch seconds. A refusal has a `detail`."


def _times(
    start: Annotated[str | None, Query(alias="from", description=f"The range's start. {_TIME}")] = None,
    end: Annotated[str | None, Query(alias="to", description="Its end; by default the present.")] = None,
    at: Annotated[str | None, Query(description="The moment of the tables; by default the end.")] = None,
) -> Times:
    return Times(start or None, end or None, at or None)


# Each path, what builds its data, and what that is. A builder's further parameters come from the path or the query.
_PAGES: dict[str, tuple[Callable[..., Any], str]] = {
    "/": (subjects.site_page, "The site"),
    "/pools/{name:path}": (subjects.pool_page, "A pool"),
    "/groups/{name:path}": (subjects.group_page, "An accounting group"),
    "/users/{name:path}": (subjects.user_page, "A user"),
    "/jobs/{name:path}": (subjects.job_page, "A job, by its GlobalJobId, whatever the range"),
    "/hosts/{name:path}": (subjects.host_page, "An execute host"),
    "/managers/{endpoint:path}": (subjects.manager_page, "A Work Queue or TaskVine manager, by HOST:PORT"),
    "/workflows/{workflow:path}": (workflows.workflow_page, "A workflow, by its id"),
    "/metrics": (metrics.metrics_page, "The names of the metrics"),
    "/metrics/{name:path}": (metrics.metric_page, "A metric, split by a label"),
    "/search": (search.search_page, "A search for jobs, users, hosts and metrics"),
}
# What takes longest is not in a page's data. The page fetches it once it is shown.
_PARTS: dict[str, tuple[Callable[..., Any], str]] = {
    "/queue": (queue.queue_page, "The queued jobs of a user or a group, or one job, and why they wait"),
    "/usage": (hours.usage_page, "The hours of the jobs that finished in the range"),
    "/waste": (hours.waste_page, "What those jobs left unused or lost, and what they should ask for"),
}


def _as_json(answer: Answer, _: Request) -> Response:
    return Response(answer.body, answer.status, media_type="application/json")


def _as_page(site: Site, answer: Answer, request: Request, address: str = "") -> Response:
    """The answer is worked out for its status and its title. The page's own request for it then finds it ready."""
    address = address or f"/api{request.scope['raw_path'].decode('ascii', 'replace')}"
    assets = (*workflow.ASSETS, *_ASSETS) if request.url.path.startswith("/workflows/") else _ASSETS
    title = site.name if answer.title == site.name else f"{answer.title} - {site.name}"
    page = shell.linked_page(title, address, assets, "/static", site=site.name, summary=answer.summary)
    return HTMLResponse(page, answer.status)


def _endpoint(desk: Desk, build: Callable[..., Any], respond: Callable[[Answer, Request], Response]) -> Any:
    """Make a route's function. FastAPI reads its parameters, which are the builder's, from its signature."""

    async def endpoint(request: Request, times: Times, **given: Any) -> Response:
        def build_for(visit: Visit) -> Any:
            return build(visit, **given)

        return respond(await desk.answer((build, *given.values()), times, build_for), request)

    _, *own = inspect.signature(build).parameters.values()
    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = [
        keyword("request", annotation=Request),
        keyword("times", annotation=Annotated[Times, Depends(_times)]),
    ]
    parameters += [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return endpoint


def _add_pages(app: FastAPI, site: Site, desk: Desk) -> None:
    routes = _PAGES | _PARTS
    types = [get_type_hints(build)["return"] for build, _ in routes.values()]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    for (path, (build, summary)), schema in zip(routes.items(), schemas):
        data = _endpoint(desk, build, _as_json)
        responses: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": {"schema": schema}}}}
        app.add_api_route(f"/api{path}", data, name=build.__name__, summary=summary, responses=responses)
        if path in _PAGES:
            page = _endpoint(desk, build, partial(_as_page, site))
            app.add_api_route(path, page, methods=["GET", "HEAD"], include_in_schema=False)
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(components)


def make_app(site: Site, database: Database, hosts: list[str], password: str | None) -> ASGIApp:
    app = FastAPI(
        title=site.name,
        description=_DESCRIPTION,
        version=importlib.metadata.version("poolstream"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # those pages load their scripts from other hosts
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    files = shell.static_files() | {name: _FOLDER / name for name in _ASSETS if (_FOLDER / name).exists()}

    @app.get("/static/{name}", include_in_schema=False)
    def static_file(name: str, request: Request) -> Response:
        if name not in files:
            return _as_json(refusal(404, "there is no such file"), request)
        response = FileResponse(files[name], stat_result=files[name].stat())
        is_known = request.headers.get("if-none-match") == response.headers["etag"]
        return NotModifiedResponse(response.headers) if is_known else response

    @app.exception_handler(404)
    def no_such_page(request: Request, _: Exception) -> Response:
        answer = refusal(404, "there is no such page")
        if request.url.path.startswith("/api/"):
            return _as_json(answer, request)
        return _as_page(site, answer, request, _NO_DATA)

    _add_pages(app, site, Desk(site, database))
    return Guard(GZipMiddleware(app, compresslevel=1), hosts, password)
