"""Reads who sent an HTTP request.

A caller can write one address or key in many ways. Each way is read to the same value
here, because a new value would get a new quota.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_LOCAL_NAT64 = IPv6Network("64:ff9b:1::/48")
_TRANSLATED = IPv6Network("::ffff:0:0:0/96")
_SPACES = " \t"
# Credentials that are a list of name=value parameters, which has commas of its own.
_PARAMETER = r"[^ \t,=]*=+[ \t]*[^ \t,=][^,]*"
_PARAMETERS = re.compile(rf"[^ \t,]+[ \t]+({_PARAMETER}(?:,[ \t]*{_PARAMETER})*)")


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request, with what the middleware has worked out about it."""

    method: str
    path: str
    ip: str
    """The caller's IPv4 address, or the /64 of its IPv6 address."""
    route: str
    """The pattern in `costs` that matches, or "other"."""
    header: Callable[[str], str]
    """Returns a header by its name in lower case, or "". Repeats are joined by commas."""
    scope: Mapping[str, Any]
    """The ASGI scope or the WSGI environ, where other middleware may have left the user."""


Key = Callable[[Request], str | None]
"""Says whose quota a request uses. If it returns nothing, the caller's address stands in."""


def by_ip(request: Request) -> str:
    """Gives each address a quota."""
    return request.ip


def by_api_key(header: str) -> Key:
    """Gives each value of a header a quota. Only a hash of it leaves the process.

    Made-up values get quotas too, so authenticate first or add a tier by address.
    """
    name = header.lower()

    def key(request: Request) -> str | None:
        token = _first_token(name, request.header(name))
        # Servers decode headers as Latin-1, so these are the bytes that were sent.
        return digest(token.encode("latin-1", "replace")) if token else None

    return key


def digest(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()[:32]


def _first_token(name: str, value: str) -> str:
    value = value.lstrip(_SPACES + ",")
    first = value.partition(",")[0].rstrip(_SPACES)
    if name == "host":
        return re.sub(r":\d*$", "", first).strip("[]").removesuffix(".").lower()
    if name not in ("authorization", "proxy-authorization"):
        return first
    # The scheme does not tell callers apart, since many applications ignore it.
    if parameters := _PARAMETERS.match(value):
        return parameters[1].rstrip(_SPACES)
    return first.replace("\t", " ").rpartition(" ")[2]


def caller_ip(peer: str, forwarded_for: str, proxies: Sequence[Network]) -> str:
    """Reads X-Forwarded-For from its end, for as long as the hop that wrote each entry is trusted."""
    address = _parse(peer)
    for entry in reversed(forwarded_for.split(",")):
        if not address or not any(address in network for network in proxies) or not (hop := _parse(entry)):
            break
        address = hop
    return _subscriber(address) if address else "unknown"


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    """Reads an address, which may have brackets, a zone and a port."""
    text = text.strip()
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0] if ":" in text else text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


def _subscriber(address: IPv4Address | IPv6Address) -> str:
    """Returns the name that all the addresses of one subscriber share."""
    # Each site chooses where its own NAT64 puts the IPv4 address, so all bits count.
    if isinstance(address, IPv4Address) or address in _LOCAL_NAT64:
        return str(address)
    if address in _NAT64 or address in _TRANSLATED:
        return str(IPv4Address(address.packed[12:]))
    if address.teredo:
        return str(address.teredo[1])
    return str(address.sixtofour or IPv6Network((address, 64), strict=False))
