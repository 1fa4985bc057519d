"""The workbench's addresses, and who may call them."""

import secrets
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from verl_puer.errors import PuerError
from verl_puer.report.html import application
from verl_puer.workbench.actions import ACTIONS
from verl_puer.workbench.session import ConflictError, Session
from verl_puer.workbench.views import VIEWS, downloads

MAX_BODY = 1_000_000
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
OUTDATED = "This address is out of date. Open the one that `puer review` printed last. Your answers are saved."
OUTDATED_PAGE = (
    '<!doctype html><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
    f"<title>Out of date · verl-puer</title><p>{OUTDATED}</p>"
)
SCRIPTS = [f"workbench/pages/{name}.js" for name in ("connection", "corrections", "queue", "workbench")]


def build_app(session: Session, secret: str) -> Starlette:
    async def guard(request: Request, handle: RequestResponseEndpoint) -> Response:
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if _is_local(request) and secrets.compare_digest(given.encode(), secret.encode()):
            response = await handle(request)
        elif "text/html" in request.headers.get("Accept", ""):
            response = HTMLResponse(OUTDATED_PAGE, HTTPStatus.FORBIDDEN)
        else:
            response = JSONResponse({"error": OUTDATED}, HTTPStatus.FORBIDDEN)
        response.headers.update(HEADERS)
        return response

    def page(request: Request) -> Response:
        data = {"fields": session.snapshot.catalogue.fields, "tables": session.snapshot.tables}
        return HTMLResponse(application("Review", SCRIPTS, connect="'self'", data=data))

    def view(request: Request) -> Response:
        return JSONResponse(_named(VIEWS, request)(session, dict(request.query_params)))

    async def action(request: Request) -> Response:
        kind, size = request.headers.get("Content-Type", ""), request.headers.get("Content-Length", "")
        if kind.partition(";")[0] != "application/json" or not size.isdecimal() or int(size) > MAX_BODY:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "Send a small JSON object.")
        asked = _named(ACTIONS, request).model_validate_json(await request.body())
        await run_in_threadpool(session.change, asked.perform, request.query_params.get("tables", ""))
        return JSONResponse(await run_in_threadpool(VIEWS["status"], session, {}))

    def download(request: Request) -> Response:
        file = _named({file.name: file for file in downloads(session)}, request)
        return FileResponse(file, filename=file.name, media_type="application/octet-stream")

    routes = [
        Route("/", page),
        Route("/view/{name}", view),
        Route("/do/{name}", action, methods=["POST"]),
        Route("/files/{name}", download),
    ]
    handlers: dict[Any, Callable[[Request, Any], Response]] = {
        HTTPException: lambda _, error: _refusal(error.detail, error.status_code),
        ValidationError: lambda *_: _refusal("There is no such request.", HTTPStatus.BAD_REQUEST),
        ConflictError: lambda _, error: _refusal(error, HTTPStatus.CONFLICT),
        PuerError: lambda _, error: _refusal(error, HTTPStatus.BAD_REQUEST),
        OSError: lambda _, error: _refusal(error, HTTPStatus.INTERNAL_SERVER_ERROR),
    }
    middleware = [Middleware(BaseHTTPMiddleware, dispatch=guard)]
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)], middleware=middleware, exception_handlers=handlers)


def _is_local(request: Request) -> bool:
    """A site that points its own name at this machine shows in Host, and any other in Origin."""
    host = request.headers.get("Host", "")
    own = f"http://{host}"
    return host.partition(":")[0] in ("127.0.0.1", "localhost") and request.headers.get("Origin", own) == own


def _named(choices: dict[str, Any], request: Request) -> Any:
    if (name := request.path_params["name"]) not in choices:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such request.")
    return choices[name]


def _refusal(error: object, status: int) -> Response:
    return JSONResponse({"error": str(error)}, status)
