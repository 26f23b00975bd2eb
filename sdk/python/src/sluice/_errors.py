"""The errors, which tell a caller's mistakes from the server's outages."""

from __future__ import annotations

import math
import ssl
from typing import TYPE_CHECKING

import redis

if TYPE_CHECKING:
    from ._results import Decision, Reservation


class SluiceError(Exception):
    """A call has failed. Unless it is of a subclass, the cause is a mistake such as a bad rule or a wrong password."""


class Unavailable(SluiceError):
    """The server could not answer.

    `code` is the first word of its reply, or else UNSENT, BROKEN or SILENT for what became of the connection.
    """

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(code, cause)
        self.code, self.cause = code, cause

    def __str__(self) -> str:
        return f"Sluice is unavailable: {self.cause}"

    @property
    def may_have_run(self) -> bool:
        return self.code in ("BROKEN", "SILENT", "UNKNOWN")


class Denied(SluiceError):
    """A limit has denied a call that cannot go on without it. `result` says which, and for how long."""

    def __init__(self, result: Decision | Reservation) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        if self.result.wait == math.inf:
            return "the rate limit denies this call however long it waits"
        return f"the rate limit denies this call for {self.result.wait:g} s"


_OUTAGE_CODES = {"TRYAGAIN", "UNKNOWN", "MISCONF", "OOM", "CLUSTERDOWN", "LOADING", "BUSY"}


def is_farewell(error: redis.ResponseError) -> bool:
    """Tells whether a reply is the last of a node that stops, and so answers all the calls that are left."""
    return str(error).startswith("GOODBYE")


def classify(error: BaseException) -> SluiceError:
    """Translates an error of redis-py. An unknown reply counts as a mistake, so that it cannot lead to an allow."""
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return SluiceError(str(error))
    if isinstance(error, redis.TimeoutError):
        return Unavailable("SILENT", "the server has been silent for the timeout")
    if isinstance(error, redis.ResponseError) and is_farewell(error):
        return Unavailable("UNSENT", str(error))
    if not isinstance(error, redis.ResponseError | redis.AuthenticationError):
        return Unavailable("BROKEN", str(error))
    # redis-py cuts the codes that it knows off the text.
    text = f"{error.status_code} {error}" if error.status_code else str(error)
    code = text.partition(" ")[0]
    return Unavailable(code, text) if code in _OUTAGE_CODES else SluiceError(text)
