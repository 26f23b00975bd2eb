"""Decides on an HTTP request, for the middleware of every framework."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Any, TypedDict

from ._caller import Key, Request, by_ip, caller_ip, digest
from ._calls import Calls
from ._errors import SluiceError
from ._headers import limit_headers
from ._options import FailureMode, check_failure_mode
from ._rate import read_rate
from ._results import Decision
from ._routes import PriceList
from ._session import logger

# This bounds what one caller's key costs the server.
MAX_KEY_SIZE = 256


@dataclass(frozen=True)
class Tier:
    """One limit, with a quota for each key. Tiers of one name share their quotas, also across services."""

    name: str
    rule: str
    key: Key = by_ip


class LimitOptions(TypedDict, total=False):
    """The options of all middleware. Give one of `rule`, `tiers` and `policy`."""

    rule: str
    name: str
    """The name of the rule's tier. The default is made from the rule, so that different rules count apart."""
    tiers: Sequence[Tier]
    """Limits that a request must all pass. A denied one spends from none."""
    policy: str | Callable[[Request], str]
    key: Key
    """Whose quota a request uses, under `rule` or `policy`. The default is the caller's address."""
    costs: Mapping[str, int]
    """The tokens that a route such as "POST /reports" takes. Others take 1, and one that takes 0 is not limited."""
    trusted_proxies: Sequence[str]
    """The only networks whose X-Forwarded-For is believed."""
    on_failure: FailureMode


@dataclass(slots=True)
class Verdict:
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 0
    """The status with which to refuse the request, or 0 to let it pass."""
    body: dict[str, str | int] = field(default_factory=dict)
    decision: Decision | None = None

    @property
    def delay(self) -> float:
        """The time until an allowed request's turn, under a leaky rule."""
        return self.decision.wait if self.decision else 0


def _refusal(status: int, error: str, headers: dict[str, str], **details: int) -> Verdict:
    headers = headers | {"content-type": "application/json", "cache-control": "no-store"}
    return Verdict(headers, status, {"error": error, **details})


def _milliseconds(seconds: float) -> int:
    return -1 if seconds == math.inf else round(seconds * 1000)


def _read_tiers(options: LimitOptions) -> Sequence[Tier]:
    if unknown := options.keys() - LimitOptions.__optional_keys__:
        raise TypeError(f"the middleware has no option {min(unknown)!r}")
    if sum(bool(options.get(name)) for name in ("rule", "tiers", "policy")) != 1:
        raise ValueError("give one of rule, tiers and policy")
    tiers = options.get("tiers", ())
    if tiers and "key" in options:
        raise ValueError("key is for a rule or a policy; each tier has its own")
    if rule := options.get("rule"):
        name = options.get("name") or re.sub(r"[^\w.]+", "-", rule, flags=re.ASCII)[:64]
        tiers = [Tier(name, rule, options.get("key", by_ip))]
    names = [tier.name.lower() for tier in tiers]
    for tier in tiers:
        if not re.fullmatch(r"[\w.-]{1,64}", tier.name, re.ASCII) or names.count(tier.name.lower()) > 1:
            raise ValueError(f"tier {tier.name!r} needs a name of its own, of up to 64 letters, digits and _.-")
    return tiers


def _key_of(key: Key | None, request: Request) -> str | None:
    found = key(request) if key else None
    if found is None or found == "":
        return None
    encoded = str(found).encode("utf-8", "surrogatepass")
    return digest(encoded) if len(encoded) > MAX_KEY_SIZE else str(found)


class Gate:
    def __init__(self, options: LimitOptions) -> None:
        self._tiers = _read_tiers(options)
        self._policy, self._subject = options.get("policy"), options.get("key")
        self._prices = PriceList(options.get("costs", {}))
        self._proxies = [ip_network(network, strict=False) for network in options.get("trusted_proxies", ())]
        self._on_failure = check_failure_mode(options["on_failure"]) if "on_failure" in options else None

    async def judge(
        self, calls: Calls, method: str, path: str, peer: str, header: Callable[[str], str], scope: Mapping[str, Any]
    ) -> Verdict:
        route, cost = self._prices.find(method, path)
        is_preflight = method == "OPTIONS" and header("origin") and header("access-control-request-method")
        if cost == 0 or is_preflight:
            return Verdict()
        ip = caller_ip(peer, header("x-forwarded-for"), self._proxies)
        try:
            decision, headers = await self._decide(calls, Request(method, path, ip, route, header, scope), cost)
        except SluiceError as error:
            logger.error("cannot limit a request: %s", error)
            return _refusal(500, "the rate limiter is misconfigured", {})
        if decision.allowed:
            return Verdict(headers, decision=decision)
        if decision.source == "closed":
            return _refusal(503, "the rate limiter is unavailable", {"retry-after": str(math.ceil(decision.wait))})
        return _refusal(
            429,
            "too many requests",
            headers,
            allowed=False,
            limit=decision.limit,
            remaining=decision.remaining,
            wait_ms=_milliseconds(decision.wait),
            reset_ms=_milliseconds(decision.reset),
        )

    async def _decide(self, calls: Calls, request: Request, cost: int) -> tuple[Decision, dict[str, str]]:
        if self._policy:
            policy = self._policy(request) if callable(self._policy) else self._policy
            subject = _key_of(self._subject, request) or f"ip:{request.ip}"
            decision = await calls.check(subject, policy, cost=cost, on_failure=self._on_failure)
            others = sorted((part for part in decision.limits if part.name != decision.name), key=lambda d: d.name)
            return decision, limit_headers(decision, decision.name if others else policy, None, others)
        tiers = {}
        for tier in self._tiers:
            # The slash keeps callers without a key apart from one whose key looks like an address.
            key = _key_of(tier.key, request)
            tiers[f"{tier.name}:{key}" if key else f"{tier.name}/{request.ip}"] = tier
        rules = {key: tier.rule for key, tier in tiers.items()}
        decision = await calls.take_all(rules, cost=cost, on_failure=self._on_failure)
        tier = tiers.get(decision.name, self._tiers[0])
        return decision, limit_headers(decision, tier.name, read_rate(tier.rule), ())
