"""Serves FastAPI or Flask for the tests in the folder above, which send each request's limits in X-Setup."""

import asyncio
import functools
import json
import logging
import socket
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from wsgiref.types import StartResponse, WSGIEnvironment

import fastapi
import flask
import uvicorn
from werkzeug.serving import make_server

import sluice
import sluice.asgi
import sluice.wsgi

METHODS = ["GET", "HEAD", "POST", "OPTIONS"]
BURST = 5000


def read_setup(encoded: str) -> tuple[list[str], sluice.ClientOptions, sluice.LimitOptions]:
    setup = json.loads(encoded)
    client = sluice.ClientOptions(
        timeout=setup.get("timeoutMs", 250) / 1000, on_failure=setup.get("onFailure", "local")
    )
    limits = sluice.LimitOptions(
        tiers=[
            sluice.Tier(
                tier["name"], tier["rule"], sluice.by_api_key(tier["header"]) if "header" in tier else sluice.by_ip
            )
            for tier in setup.get("tiers", [])
        ],
        policy=setup.get("policy", ""),
        costs=setup.get("costs", {}),
        trusted_proxies=setup.get("trustedProxies", []),
    )
    return setup["addresses"], client, limits


def count(decisions: list[sluice.Decision]) -> dict[str, int]:
    return {"allowed": sum(d.allowed for d in decisions), "degraded": sum(d.degraded for d in decisions)}


@functools.cache
def fastapi_app(setup: str) -> fastapi.FastAPI:
    addresses, options, limits = read_setup(setup)
    app, client = fastapi.FastAPI(), sluice.AsyncClient(addresses, **options)
    app.add_middleware(sluice.asgi.RateLimitMiddleware, client=client, **limits)

    @app.get("/burst")
    async def burst() -> dict[str, int]:
        return count(await asyncio.gather(*(client.take("fastapi", "100/365d") for _ in range(BURST))))

    @app.api_route("/{path:path}", methods=METHODS)
    async def hello() -> str:
        return "hello"

    return app


@functools.cache
def flask_app(setup: str) -> sluice.wsgi.RateLimitMiddleware:
    addresses, options, limits = read_setup(setup)
    app, client = flask.Flask(__name__, static_folder=None), sluice.Client(addresses, **options)
    app.url_map.merge_slashes = False

    @app.get("/burst")
    def burst() -> dict[str, int]:
        threads = 500
        start = threading.Barrier(threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: start.wait(), range(threads)))
            return count(list(pool.map(lambda _: client.take("flask", "100/365d"), range(BURST))))

    @app.route("/", methods=METHODS)
    @app.route("/<path:path>", methods=METHODS)
    def hello(path: str = "") -> str:
        return "hello"

    return sluice.wsgi.RateLimitMiddleware(app, client, **limits)


async def serve_asgi(scope: sluice.asgi.Message, receive: sluice.asgi.Receive, send: sluice.asgi.Send) -> None:
    await fastapi_app(dict(scope["headers"])[b"x-setup"])(scope, receive, send)


def serve_wsgi(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    return flask_app(environ["HTTP_X_SETUP"])(environ, start_response)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"serving 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    if sys.argv[1] == "fastapi":
        config = uvicorn.Config(serve_asgi, lifespan="off", proxy_headers=False, log_level="warning")
        uvicorn.Server(config).run([listener])
    else:
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        make_server("127.0.0.1", 0, serve_wsgi, threaded=True, fd=listener.fileno()).serve_forever()
