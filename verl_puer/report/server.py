"""Serves the review page on loopback, to the one who was given its address."""

import json
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol

from verl_puer.errors import InputError, PuerError
from verl_puer.report.html import render

MAX_BODY = 1_000_000
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Reviewed(Protocol):
    def state(self) -> dict[str, Any]: ...

    def answer(self, left_id: str, right_id: str, answer: str) -> None: ...

    def refit(self) -> None: ...


class ReviewServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, review: Reviewed, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
        self.review, self.lock = review, threading.Lock()
        # Other sites and the machine's other users can reach the port, but cannot guess this.
        self.secret = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        self._handle()

    def do_POST(self) -> None:
        self._handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal for the address and for a refit's progress."""

    def _handle(self) -> None:
        secret, _, action = self.path.removeprefix("/").partition("/")
        if not (self._is_local() and secrets.compare_digest(secret.encode(), self.server.secret.encode())):
            return self._send(HTTPStatus.FORBIDDEN, {"error": "Open the address that `puer review` printed."})
        if (self.command, action) == ("GET", ""):
            return self._send(HTTPStatus.OK, render("review", connect="'self'"))
        try:
            self._send(*self._act(action))
        except (PuerError, ValueError, RecursionError) as error:
            self._send(HTTPStatus.BAD_REQUEST, {"error": str(error)})
        except OSError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, {"error": str(error)})

    def _is_local(self) -> bool:
        """A site that points its own name at this machine shows in Host, and any other in Origin."""
        host = self.headers.get("Host", "")
        own = f"http://{host}"
        return host.partition(":")[0] in ("127.0.0.1", "localhost") and self.headers.get("Origin", own) == own

    def _act(self, action: str) -> tuple[HTTPStatus, dict[str, Any]]:
        review, body = self.server.review, self._body() if self.command == "POST" else {}
        with self.server.lock:
            match self.command, action, body:
                case "GET", "state", _:
                    return HTTPStatus.OK, review.state()
                case "POST", "answer", {"left_id": str(left), "right_id": str(right), "answer": str(answer)}:
                    review.answer(left, right, answer)
                case "POST", "refit", _:
                    review.refit()
                case _:
                    return HTTPStatus.BAD_REQUEST, {"error": "There is no such request."}
        return HTTPStatus.OK, {}

    def _body(self) -> Any:
        size = int(self.headers.get("Content-Length", 0))
        if self.headers.get_content_type() != "application/json" or not 0 <= size <= MAX_BODY:
            raise ValueError("Send a small JSON object.")
        return json.loads(self.rfile.read(size))

    def _send(self, status: HTTPStatus, content: str | dict[str, Any]) -> None:
        kind, text = ("text/html", content) if isinstance(content, str) else ("application/json", json.dumps(content))
        body = text.encode()
        self.send_response(status)
        for name, value in {**HEADERS, "Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
