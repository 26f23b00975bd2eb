"""The limit that decides in this process while the server cannot.

Each limiter is a plain window. It starts with what the server last said remained, and
is full again when the server said it would be. What it admits is reported afterwards.
"""

import hashlib
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ._errors import Unavailable
from ._rate import read_rate
from ._results import Decision, Words
from ._words import new_id

MAX_KEYS = 100_000
MAX_NAME_SIZE = 512
# The wait of a denial that only the server's return can lift.
RETRY_AFTER = 1.0
# How long the server remembers an ID.
ID_LIFETIME = 60.0
# How long a call with an ID is repeated after an attempt that may have run. This ends before the server forgets the ID,
# because that attempt ran some time before it failed, and a repeat takes time to arrive.
REPEAT_WINDOW = ID_LIFETIME - 10

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A map that keeps at least the MAX_KEYS keys that were set last, and at most twice as many."""

    def __init__(self) -> None:
        self._newer: dict[str, Value] = {}
        self._older: dict[str, Value] = {}

    def is_empty(self) -> bool:
        return not self._newer

    def get(self, key: str) -> Value | None:
        return self._newer.get(key, self._older.get(key))

    def set(self, key: str, value: Value) -> None:
        if len(self._newer) >= MAX_KEYS:
            self._older, self._newer = self._newer, {}
        self._newer[key] = value


def account_of(scope: str, key: str) -> str:
    """Names the usage of a key under a rule, or under a policy or one of its limits."""
    name = f"{scope}\n{key}"
    return name if len(name) <= MAX_NAME_SIZE else hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()


class Claim(NamedTuple):
    """What a call asks of one limiter."""

    account: str
    name: str
    rule: str
    cost: int
    adjustment: Words
    """The call that charges this limiter afterwards, up to the number of tokens."""
    options: Words = ()
    """What follows that number."""
    needs_room: bool = False
    """Whether a limiter with nothing left denies even a cost of 0."""


class _Window(NamedTuple):
    limit: int
    remaining: int
    ends_at: float
    changed_at: float


@dataclass
class _Debt:
    claim: Claim
    ends_at: float
    tokens: int = 0
    report: Words | None = None
    """A report that the server has not confirmed. It has an ID, so any caller may send it again."""
    report_until: float = math.inf
    """When the report stops being safe to repeat."""


def uncounted(allowed: bool, outage: Unavailable) -> Decision:
    return Decision(allowed, -1, -1, 0 if allowed else RETRY_AFTER, 0, "open" if allowed else "closed", outage)


class Fallback:
    def __init__(self, share: float) -> None:
        self._share = share
        self._lock = threading.Lock()
        self._windows: Recent[_Window] = Recent()
        self.debts: dict[str, _Debt] = {}

    def remember(self, account: str, decision: Decision, sent_at: float) -> None:
        """Keeps the server's decision on a call that was sent at that time."""
        with self._lock:
            known, now = self._windows.get(account), time.monotonic()
            remaining = decision.remaining if self._share == 1 else self._share_of(decision.remaining)
            # Calls that overlap may get here in any order, so the strictest of their decisions stands.
            if not known or known.changed_at <= sent_at or remaining < known.remaining:
                self._windows.set(account, _Window(decision.limit, remaining, now + decision.reset, now))

    def decide(self, claims: Sequence[Claim], spend: bool, outage: Unavailable) -> list[Decision]:
        """Takes all the claims or none, and returns a decision for each."""
        with self._lock:
            now, decisions = time.monotonic(), []
            windows = [self._open(claim, now) for claim in claims]
            for claim, (limit, remaining, ends_at, _) in zip(claims, windows, strict=True):
                allowed = max(claim.cost, claim.needs_room) <= remaining
                wait = 0 if allowed else ends_at - now if claim.cost <= limit else math.inf
                left = max(0, remaining)
                decisions.append(Decision(allowed, limit, left, wait, ends_at - now, "local", outage, claim.name))
            if spend and all(decisions):
                for claim, decision, (limit, _, ends_at, _) in zip(claims, decisions, windows, strict=True):
                    decision.remaining -= claim.cost
                    self._windows.set(claim.account, _Window(limit, decision.remaining, ends_at, now))
                    # To report a call that may have run would be to send it again without its ID.
                    if claim.cost and not outage.may_have_run:
                        self._owe(claim, ends_at, now)
            return decisions

    def charge(self, claim: Claim, at: float) -> None:
        """Charges a claim even past its limit, as of an earlier time. A refund only comes off unreported usage."""
        with self._lock:
            window = self._open(claim, at)
            remaining = min(window.remaining - claim.cost, self._share_of(window.limit))
            self._windows.set(claim.account, window._replace(remaining=remaining))
            self._owe(claim, window.ends_at, at)

    def due_report(self, account: str) -> Words | None:
        """Returns the next call that tells the server of a debt, and forgets a debt that is paid or has lapsed."""
        with self._lock:
            debt, now = self.debts.get(account), time.monotonic()
            if debt and debt.report_until <= now:
                debt.report = None
            if not debt or debt.ends_at <= now or not (debt.report or debt.tokens):
                self.debts.pop(account, None)
                return None
            if not debt.report:
                debt.report = (*debt.claim.adjustment, str(debt.tokens), "ID", new_id(), *debt.claim.options)
                debt.tokens, debt.report_until = 0, math.inf
            return debt.report

    def limit_repeats(self, account: str, report: Words) -> None:
        """Keeps a report that may have run from being repeated after the server has forgotten its ID."""
        with self._lock:
            if (debt := self.debts.get(account)) and debt.report is report:
                debt.report_until = min(debt.report_until, time.monotonic() + REPEAT_WINDOW)

    def confirm(self, account: str, report: Words) -> None:
        with self._lock:
            if (debt := self.debts.get(account)) and debt.report is report:
                debt.report = None

    def _open(self, claim: Claim, now: float) -> _Window:
        known = self._windows.get(claim.account)
        if known and known.ends_at > now:
            return known
        if not (rate := read_rate(claim.rule)):
            return _Window(claim.cost, 0, now + RETRY_AFTER, now)
        # An override may have given this subject another capacity than the rule's.
        limit = known.limit if known else rate.capacity
        refill = rate.period_ms / 1000 * rate.capacity / rate.quota if rate.quota else math.inf
        return _Window(limit, self._share_of(limit), now + refill, now)

    def _share_of(self, amount: int) -> int:
        """Leaves at least one token of an amount that has any."""
        return max(min(amount, 1), round(amount * self._share))

    def _owe(self, claim: Claim, ends_at: float, now: float) -> None:
        debt = self.debts.get(claim.account)
        if not debt and len(self.debts) >= MAX_KEYS:
            return
        # What was admitted in an earlier window has been restored, and is not owed.
        if not debt or debt.ends_at <= now:
            debt = self.debts[claim.account] = _Debt(claim, ends_at)
        debt.tokens = max(0, debt.tokens + claim.cost)
