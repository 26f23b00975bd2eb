"""Middleware for ASGI applications, such as those of FastAPI, Starlette and Django."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, Unpack

from ._client import AsyncClient
from ._gate import Gate, LimitOptions, Verdict

__all__ = ["RateLimitMiddleware"]

# These are the types that ASGI frameworks declare.
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]


class RateLimitMiddleware:
    """Limits HTTP requests and WebSocket handshakes."""

    def __init__(self, app: Application, client: AsyncClient, **options: Unpack[LimitOptions]) -> None:
        self._app, self._gate = app, _AsyncGate(client, options)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self._app(scope, receive, send)
        verdict = await self._gate.admit(scope)
        headers = [(name.encode(), value.encode()) for name, value in verdict.headers.items()]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A limit further in is more specific, so its headers stand.
                own = list(message.get("headers", ()))
                names = {name.lower() for name, _ in own}
                message = {**message, "headers": own + [field for field in headers if field[0] not in names]}
            await send(message)

        if not verdict.status:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            body = json.dumps(verdict.body).encode()
            headers.append((b"content-length", b"%d" % len(body)))
            await send({"type": "http.response.start", "status": verdict.status, "headers": headers})
            await send({"type": "http.response.body", "body": body})


class _AsyncGate(Gate):
    def __init__(self, client: AsyncClient, options: LimitOptions) -> None:
        if not isinstance(client, AsyncClient):
            raise TypeError("an ASGI application needs a sluice.AsyncClient")
        super().__init__(options)
        self._client = client

    async def admit(self, scope: Mapping[str, Any]) -> Verdict:
        """Returns when the request is refused, or when it is its turn."""

        def header(name: str) -> str:
            wanted = name.lower().encode()
            return b",".join(value for field, value in scope["headers"] if field == wanted).decode("latin-1")

        path, root = scope["path"], scope.get("root_path", "")
        if path.startswith(root + "/"):
            path = path.removeprefix(root)
        peer = scope["client"][0] if scope.get("client") else ""
        verdict = await self.judge(self._client, scope.get("method", "GET"), path, peer, header, scope)
        if verdict.delay:
            await asyncio.sleep(verdict.delay)
        return verdict
