"""Middleware for WSGI applications, such as those of Flask and Django."""

import json
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from types import TracebackType
from typing import Unpack
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ._blocking import run
from ._client import Client
from ._gate import Gate, LimitOptions

__all__ = ["RateLimitMiddleware"]

_ExceptionInfo = tuple[type[BaseException], BaseException, TracebackType] | tuple[None, None, None]


class RateLimitMiddleware:
    """Limits the requests to an application."""

    def __init__(self, app: WSGIApplication, client: Client, **options: Unpack[LimitOptions]) -> None:
        if not isinstance(client, Client):
            raise TypeError("a WSGI application needs a sluice.Client")
        self._app, self._client, self._gate = app, client, Gate(options)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def header(name: str) -> str:
            return str(environ.get("HTTP_" + name.upper().replace("-", "_"), ""))

        # WSGI gives the bytes of the path as Latin-1.
        path = environ.get("PATH_INFO", "").encode("latin-1").decode("utf-8", "replace") or "/"
        method, peer = environ["REQUEST_METHOD"].upper(), environ.get("REMOTE_ADDR", "")
        verdict = run(self._gate.judge(self._client._calls, method, path, peer, header, environ))
        if verdict.status:
            body = json.dumps(verdict.body).encode()
            headers = [*verdict.headers.items(), ("content-length", str(len(body)))]
            start_response(f"{verdict.status} {HTTPStatus(verdict.status).phrase}", headers)
            return [body]
        if verdict.delay:
            time.sleep(verdict.delay)

        def start_with_headers(
            status: str, headers: list[tuple[str, str]], exc_info: _ExceptionInfo | None = None, /
        ) -> Callable[[bytes], object]:
            # A limit further in is more specific, so its headers stand.
            names = {name.lower() for name, _ in headers}
            added = [field for field in verdict.headers.items() if field[0] not in names]
            return start_response(status, headers + added, exc_info)

        return self._app(environ, start_with_headers)
