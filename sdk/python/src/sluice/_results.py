"""What calls return, and how it is read from the server's replies.

Times are in seconds, and `math.inf` means never.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, TypeVar, cast

from ._errors import Unavailable

Reply: TypeAlias = "int | str | list[Reply] | None"
Words: TypeAlias = tuple[str, ...]

Source = Literal["server", "memory", "local", "open", "closed"]
"""Who decided: the server, its denial of a moment ago, or a failure mode."""


@dataclass(slots=True)
class Decision:
    """The answer to a request for tokens. It is true if the request is allowed."""

    allowed: bool
    limit: int
    """The capacity. It and `remaining` are -1 if nothing was counted."""
    remaining: int
    wait: float
    """The time until a denied call would pass. Under a leaky rule, an allowed one should wait so long to act."""
    reset: float
    """The time until the limit is fully restored."""
    source: Source = "server"
    outage: Unavailable | None = None
    """Why the server did not decide."""
    name: str = ""
    """The limit that binds: its name under a policy, or its key after `take_all`."""
    limits: Sequence[Decision] = ()
    """Each limit's own decision, if the server has decided under a policy."""

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def degraded(self) -> bool:
        """Whether a failure mode decided in the server's place."""
        return self.outage is not None


class DeniedBy(NamedTuple):
    key: str
    policy: str
    name: str


@dataclass(slots=True)
class Reservation:
    """The answer to a request for an estimate. It is true if the request is allowed."""

    allowed: bool
    ticket: str | None
    """What `settle` needs. A ticket from an outage can be settled only by the client that issued it."""
    wait: float
    denied_by: DeniedBy | None
    source: Source = "server"
    outage: Unavailable | None = None
    costs: dict[str, int] = field(default_factory=dict)
    """The actual costs, for the block of a `reservation` to fill in. A unit that is left out keeps its estimate."""

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def degraded(self) -> bool:
        """Whether a failure mode decided in the server's place."""
        return self.outage is not None


@dataclass(frozen=True, slots=True)
class LimitUsage:
    name: str
    rule: str
    unit: str
    limit: int
    used: int
    remaining: int
    credits: int
    reset: float


@dataclass(frozen=True, slots=True)
class Usage:
    plan: str
    missing_plan: str | None
    """The assigned plan, if it has left the server's file."""
    blocked: float
    limits: dict[str, LimitUsage]


@dataclass(frozen=True, slots=True)
class Assignment:
    key: str
    plan: str | None
    plan_missing: bool
    limits: dict[str, str]
    anchor: datetime | None
    ttl: float | None


def seconds(milliseconds: int) -> float:
    return math.inf if milliseconds < 0 else milliseconds / 1000


Item = TypeVar("Item")


def by_name(pairs: Sequence[Item]) -> dict[str, Item]:
    return dict(zip(map(str, pairs[::2]), pairs[1::2], strict=True))


class Fields:
    """A reply that is a map. A field that it lacks is read as empty."""

    def __init__(self, reply: Reply) -> None:
        self._fields = by_name(items(reply))

    def text(self, name: str) -> str:
        return cast(str, self._fields.get(name) or "")

    def number(self, name: str) -> int:
        return cast(int, self._fields.get(name) or 0)

    def items(self, name: str) -> list[Reply]:
        return items(self._fields.get(name))

    def texts(self, name: str) -> dict[str, str]:
        return read_texts(self._fields.get(name))


def items(reply: Reply) -> list[Reply]:
    return cast("list[Reply]", reply or [])


def read_texts(reply: Reply) -> dict[str, str]:
    return by_name(cast("list[str]", reply or []))


def read_decision(reply: Reply, name: str = "") -> Decision:
    allowed, limit, remaining, wait, reset = cast("list[int]", reply)
    return Decision(allowed == 1, limit, remaining, seconds(wait), seconds(reset), "server", None, name)


def read_reservation(reply: Reply) -> Reservation:
    allowed, ticket, wait, denier = cast("tuple[int, str | None, int, list[str] | None]", reply)
    return Reservation(allowed == 1, ticket, seconds(wait), DeniedBy(*denier) if denier else None)


def read_usage(reply: Reply) -> Usage:
    usage = Fields(reply)
    limits = {
        limit.text("name"): LimitUsage(
            name=limit.text("name"),
            rule=limit.text("rule"),
            unit=limit.text("unit"),
            limit=limit.number("limit"),
            used=limit.number("used"),
            remaining=limit.number("remaining"),
            credits=limit.number("credits"),
            reset=seconds(limit.number("reset_ms")),
        )
        for limit in map(Fields, usage.items("limits"))
    }
    return Usage(usage.text("plan"), usage.text("missing_plan") or None, seconds(usage.number("blocked_ms")), limits)


def read_assignment(reply: Reply) -> Assignment:
    fields = Fields(reply)
    anchor, ttl = fields.text("anchor"), fields.number("ttl_ms")
    return Assignment(
        key=fields.text("key"),
        plan=fields.text("plan") or None,
        plan_missing=fields.number("plan_missing") == 1,
        limits=fields.texts("limits"),
        anchor=datetime.fromisoformat(anchor) if anchor else None,
        ttl=seconds(ttl) if ttl > 0 else None,
    )


def binding(decisions: Sequence[Decision]) -> Decision:
    """Returns the denial with the longest wait, or else the decision with the least remaining."""
    if denials := [decision for decision in decisions if not decision.allowed]:
        return max(denials, key=lambda decision: decision.wait)
    return min(decisions, key=lambda decision: decision.remaining)
