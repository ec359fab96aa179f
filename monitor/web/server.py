"""The HTTP server: binds, then serves on a thread of its own."""

import mimetypes
import socket
import threading
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from firmon.core.settings import problems

from ..config.http import HttpConfig
from ..errors import InputError, RunError
from ..logs import log
from ..protocol.events import StreamEvent
from ..protocol.service import Service, SinkStats
from ..transport.listening import listen
from . import STATIC
from .api import Api
from .exchange import failure
from .guard import Guard
from .live import LiveEvents
from .models import Models
from .tokens import Tokens

MAX_BODY = 65_536
MAX_CONNECTIONS = 512


class WebServer:
    """A running server. It is also the sink that feeds the live event stream."""

    name = "http"

    def __init__(self, config: HttpConfig, service: Service, tokens: Tokens) -> None:
        self.stats = SinkStats(up=True)
        self._live = LiveEvents(service, self.stats)
        self._server = _uvicorn(Guard(_application(service, self._live), config, tokens), config)
        listener = listen(config.bind, "http")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = config.url(listener.getsockname()[1])
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()

    def offer(self, events: Sequence[StreamEvent]) -> None:
        self._live.offer(events)

    def close(self) -> None:
        self._live.close()
        self._server.should_exit = True
        self._thread.join(timeout=3)
        self.stats.up = False


def start(config: HttpConfig, service: Service, state_dir: Path) -> WebServer:
    """Bind and serve. Raises InputError for an unusable token, RunError for the port."""
    if not config.loopback and config.tls_cert is None:
        log.warning("http.bind is not loopback and http.tls_cert is not set: tokens travel unencrypted")
    return WebServer(config, service, Tokens.load(config, state_dir))


def _application(service: Service, live: LiveEvents) -> Starlette:
    # The registry of Windows may call these plain text, which a browser would then refuse.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    return Starlette(
        routes=[
            *Api(service).routes(),
            *Models(service).routes(),
            Route("/api/v1/events", live.listen),
            Route("/", lambda request: FileResponse(STATIC / "index.html")),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        exception_handlers=dict.fromkeys((HTTPException, ValidationError, InputError, RunError), _explain),
        max_body_size=MAX_BODY,
    )


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail, error.headers)
    if isinstance(error, ValidationError):
        return failure(400, "; ".join(problems(error)))
    return failure(400 if isinstance(error, InputError) else 503, str(error))


def _uvicorn(app: ASGIApp, config: HttpConfig) -> uvicorn.Server:
    options = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",  # its warnings are one line per malformed request, at any rate a client likes
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=1,
        ssl_certfile=config.tls_cert,
        ssl_keyfile=config.tls_key,
    )
    options.load()
    return uvicorn.Server(options)
