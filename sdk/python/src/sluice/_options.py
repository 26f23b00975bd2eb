"""How a client reaches the server."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict, get_args

FailureMode = Literal["local", "open", "closed"]
"""Who decides in an outage: a limit in this process, nobody (allow), or nobody (deny)."""


@dataclass(frozen=True)
class TLS:
    """The PEM files for TLS. The system's authorities are trusted as well as `ca_file`."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


class ClientOptions(TypedDict, total=False):
    username: str | None
    password: str | None
    tls: TLS | None
    timeout: float
    """The seconds for which the server may be silent before calls are decided without it. The default is 0.25."""
    on_failure: FailureMode
    """Who decides in an outage, unless a call says otherwise. The default is "local"."""
    share: float
    """The part of each quota that this process may admit in an outage, up to 1. The default is all of it."""


class Address(NamedTuple):
    host: str
    port: int


def parse_address(text: str) -> Address:
    host, _, port = text.strip().rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"an address has the form HOST:PORT, unlike {text.rpartition('@')[2]!r}")
    return Address(host.strip("[]"), int(port))


def check_failure_mode(mode: FailureMode) -> FailureMode:
    if mode not in get_args(FailureMode):
        raise ValueError(f'on_failure must be "local", "open" or "closed", not {mode!r}')
    return mode


@dataclass(frozen=True)
class Settings:
    """ClientOptions with their defaults."""

    addresses: Sequence[Address]
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: TLS | None = None
    timeout: float = 0.25
    on_failure: FailureMode = "local"
    share: float = 1

    def __post_init__(self) -> None:
        check_failure_mode(self.on_failure)
        if not self.addresses:
            raise ValueError("a client needs at least one address")
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout!r}")
        if not 0 < self.share <= 1:
            raise ValueError(f"share must be above 0 and at most 1, not {self.share!r}")
        if not isinstance(self.tls, TLS | None):
            raise TypeError("tls must be a sluice.TLS, such as sluice.TLS() to trust the system's authorities")

    @property
    def patience(self) -> float:
        """The seconds that a connection may take to open."""
        return max(self.timeout, 2)
