"""Serves the workbench on loopback, to the one who was given its address."""

import secrets
import socket
from typing import Self

import uvicorn

from verl_puer.api.run import Run
from verl_puer.errors import InputError
from verl_puer.workbench.routes import build_app
from verl_puer.workbench.session import Session

HOST = "127.0.0.1"


class Server:
    def __init__(self, run: Run, port: int = 0) -> None:
        """Start listening. Port 0 takes any free one."""
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
        # Other sites and the machine's other users can reach the port, but cannot guess this.
        self.secret, self.port = secrets.token_urlsafe(24), self._socket.getsockname()[1]
        self.session = Session(run)
        app = build_app(self.session, self.secret)
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", lifespan="off", ws="none", proxy_headers=False)
        )

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"

    def serve(self) -> None:
        """Answer requests until `stop` or Ctrl-C."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        self.session.close()
