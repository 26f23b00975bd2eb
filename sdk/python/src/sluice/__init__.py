"""Rate limits from Sluice.

    client = sluice.Client(["127.0.0.1:6379"])
    if client.take("user:42", "100/m").allowed: ...

The middleware is in sluice.asgi, sluice.wsgi and sluice.fastapi.
"""

from ._caller import Request, by_api_key, by_ip
from ._client import AsyncClient, Client
from ._errors import Denied, SluiceError, Unavailable
from ._gate import LimitOptions, Tier
from ._options import TLS, ClientOptions, FailureMode
from ._results import Assignment, Decision, DeniedBy, LimitUsage, Reservation, Source, Usage

__all__ = [
    "TLS",
    "Assignment",
    "AsyncClient",
    "Client",
    "ClientOptions",
    "Decision",
    "Denied",
    "DeniedBy",
    "FailureMode",
    "LimitOptions",
    "LimitUsage",
    "Request",
    "Reservation",
    "SluiceError",
    "Source",
    "Tier",
    "Unavailable",
    "Usage",
    "by_api_key",
    "by_ip",
]
