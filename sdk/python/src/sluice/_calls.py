"""The calls of both clients."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from ._errors import Denied, SluiceError, Unavailable
from ._fallback import RETRY_AFTER, Claim, account_of, uncounted
from ._options import FailureMode, Settings, check_failure_mode
from ._results import (
    Assignment,
    Decision,
    DeniedBy,
    Reservation,
    Usage,
    Words,
    binding,
    items,
    read_assignment,
    read_decision,
    read_reservation,
    read_usage,
)
from ._runtime import Runtime
from ._session import Session
from ._tickets import Subjects, is_local
from ._words import amount, check_text, milliseconds, new_id, options


def _claim(key: str, rule: str, cost: int, name: str = "") -> Claim:
    return Claim(account_of(rule, key), name, rule, cost, ("RL.ADJUST", key, rule))


class Calls:
    def __init__(self, settings: Settings, new_runtime: Callable[[], Runtime]) -> None:
        self._on_failure = settings.on_failure
        self._session = Session(settings, new_runtime)

    async def take(
        self, key: str, rule: str, *, cost: int = 1, id: str | None = None, on_failure: FailureMode | None = None
    ) -> Decision:
        """Takes `cost` tokens if the rule allows. A repeat with the same `id` within 60 s is not charged again."""
        return await self._decide_rule("RL.TAKE", key, rule, cost, id, on_failure)

    async def peek(self, key: str, rule: str, *, cost: int = 1, on_failure: FailureMode | None = None) -> Decision:
        """Tells what `take` would decide, and takes nothing."""
        return await self._decide_rule("RL.PEEK", key, rule, cost, None, on_failure)

    async def wait(
        self,
        key: str,
        rule: str,
        *,
        cost: int = 1,
        id: str | None = None,
        timeout: float | None = None,
        on_failure: FailureMode | None = None,
    ) -> Decision:
        """Takes, and returns when the caller may act. Raises Denied at once if that is never or after the timeout."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            decision = await self.take(key, rule, cost=cost, id=id, on_failure=on_failure)
            if decision.wait and time.monotonic() + decision.wait >= deadline:
                raise Denied(decision)
            if decision.wait:
                await self._session.link().runtime.sleep(decision.wait)
            if decision.allowed:
                decision.wait = 0
                return decision

    async def take_all(
        self, rules: Mapping[str, str], *, cost: int = 1, id: str | None = None, on_failure: FailureMode | None = None
    ) -> Decision:
        """Takes from several keys, each under its rule, or from none. The decision's `name` is the key that binds."""
        if not rules:
            raise ValueError("take_all needs at least one key")
        session, mode = self._session, self._mode(on_failure)
        words: Words = ("RL.TAKEALL",)
        for key, rule in rules.items():
            check_text(key=key, rule=rule)
            words += (key, rule, amount("cost", cost))
        words += options(id=id)
        if (id or session.denials) and (recalled := session.recall(words, id)) is not None:
            return recalled
        claims = [_claim(key, rule, cost, key) for key, rule in rules.items()]
        if session.fallback.debts:
            await session.report(claims)
        sent_at = time.monotonic()
        try:
            reply = await session.link().call(words, bool(id))
        except Unavailable as outage:
            return self._decide_alone(outage, mode, claims, True, words, id)
        allowed, _, parts = items(reply)
        each = [read_decision(part, key) for key, part in zip(rules, items(parts), strict=True)]
        for claim, decision in zip(claims, each, strict=True):
            session.fallback.remember(claim.account, decision, sent_at)
        decision = binding(each)
        # A cluster reads the limits at different times, so only this flag says whether they were charged.
        decision.allowed, decision.wait = allowed == 1, max(part.wait for part in each)
        if not decision.allowed and not id:
            session.remember_denial(words, decision)
        return decision

    async def check(
        self,
        subject: str,
        policy: str,
        *,
        cost: int = 1,
        costs: Mapping[str, int] | None = None,
        id: str | None = None,
        on_failure: FailureMode | None = None,
    ) -> Decision:
        """Takes from all of a policy's limits or from none. `cost` counts calls, and `costs` the other units."""
        return await self._decide_policy(True, subject, policy, cost, costs, id, on_failure)

    async def peek_policy(
        self,
        subject: str,
        policy: str,
        *,
        cost: int = 1,
        costs: Mapping[str, int] | None = None,
        on_failure: FailureMode | None = None,
    ) -> Decision:
        """Tells what `check` would decide, and takes nothing."""
        return await self._decide_policy(False, subject, policy, cost, costs, None, on_failure)

    async def reserve(
        self,
        subjects: Subjects,
        *,
        costs: Mapping[str, int] | None = None,
        ttl: float | None = None,
        id: str | None = None,
        on_failure: FailureMode | None = None,
    ) -> Reservation:
        """Takes one call, a slot of each concurrent limit and the estimated `costs` from all subjects or from none."""
        if not subjects or any(isinstance(pair, str) for pair in subjects):
            raise ValueError('subjects must be a list of pairs, such as [("key:1", "llm")]')
        session, mode = self._session, self._mode(on_failure)
        words: Words = ("RL.RESERVE", str(len(subjects)))
        for subject, policy in subjects:
            check_text(subject=subject, policy=policy)
            words += (subject, policy)
        words += options(costs=costs, id=id or new_id(), ttl=ttl)
        if id and (earlier := session.local_tickets.recall(words)):
            return earlier
        if session.fallback.debts:
            for subject, policy in subjects:
                await session.report(session.policies.claims(subject, policy, 1, costs))
        try:
            reservation = read_reservation(await session.link().call(words, True))
        except Unavailable as outage:
            reservation = self._reserve_alone(outage, mode, subjects, costs)
            if reservation.allowed and mode == "local" and not outage.may_have_run:
                session.local_tickets.issue(words, reservation, subjects, costs)
            return reservation
        await self._observe(subjects)
        return reservation

    async def settle(self, ticket: str | None, costs: Mapping[str, int] | None = None) -> bool:
        """Replaces the estimates by the actual `costs`, and frees the slots. Tells whether the ticket was open."""
        if not ticket:
            return False
        check_text(ticket=ticket)
        words = ("RL.SETTLE", ticket, *options(costs=costs))
        if is_local(ticket):
            return self._session.local_tickets.settle(ticket, costs)
        return await self._session.change(words) == 1

    async def usage(self, subject: str, policy: str) -> Usage:
        """Returns a subject's plan, its block, and the state of each of its limits."""
        check_text(subject=subject, policy=policy)
        return read_usage(await self._session.link().call(("RL.POLICY", "USAGE", subject, policy), True))

    async def assign(
        self,
        subject: str,
        policy: str,
        *,
        plan: str | None = None,
        limits: Mapping[str, str] | None = None,
        anchor: datetime | None = None,
        ttl: float | None = None,
    ) -> Usage:
        """Replaces a subject's assignment, or removes it if nothing is given. Usage and blocks stay."""
        check_text(subject=subject, policy=policy, plan=plan or "")
        words: Words = ("RL.POLICY", "ASSIGN", subject, policy, *options(ttl=ttl))
        if plan:
            words += ("PLAN", plan)
        for name, rule in (limits or {}).items():
            words += ("LIMIT", name, str(rule))
        if anchor:
            if anchor.tzinfo is None:
                raise ValueError("anchor needs a time zone")
            words += ("ANCHOR", anchor.astimezone(UTC).isoformat())
        return read_usage(await self._session.change(words))

    async def assignments(self, policy: str) -> list[Assignment]:
        """Returns all of a policy's assignments."""
        check_text(policy=policy)
        found, cursor = {}, "0"
        while True:
            following, page = items(await self._session.link().call(("RL.POLICY", "ASSIGNMENTS", policy, cursor), True))
            for assignment in map(read_assignment, items(page)):
                found[assignment.key] = assignment
            if (cursor := str(following)) == "0":
                return list(found.values())

    async def grant(
        self, subject: str, policy: str, name: str, credits: int, *, id: str | None = None, ttl: float | None = None
    ) -> Usage:
        """Adds credits to the limit of that name. A repeat with the same `id` within 30 days grants nothing."""
        check_text(subject=subject, policy=policy, name=name)
        words = ("RL.POLICY", "GRANT", subject, policy, name, amount("credits", credits))
        return read_usage(await self._session.change(words + options(id=id or new_id(), ttl=ttl)))

    async def block(self, subject: str, policy: str, seconds: float) -> None:
        """Denies a subject for a time, which may be `math.inf`. Only 0 lifts or shortens a block."""
        check_text(subject=subject, policy=policy)
        length = "-1" if seconds == math.inf else milliseconds("seconds", seconds)
        await self._session.change(("RL.POLICY", "BLOCK", subject, policy, length))
        await self._observe([(subject, policy)])

    async def close(self) -> None:
        """Reports what was admitted in an outage, if the server is back, and closes the connection."""
        await self._session.close()

    async def _finish(self, reservation: Reservation, subjects: Subjects) -> None:
        """Settles a reservation whose block has ended."""
        if not reservation.ticket or is_local(reservation.ticket):
            await self.settle(reservation.ticket, reservation.costs)
            return
        settlement = ("RL.SETTLE", reservation.ticket)
        try:
            await self._session.send_eventually(settlement + options(costs=reservation.costs))
        except (SluiceError, TypeError, ValueError):
            # Bad costs must not keep the slots taken.
            await self._session.send_eventually(settlement)
            raise
        if reservation.costs:
            await self._observe(subjects)

    async def _observe(self, subjects: Subjects) -> None:
        """Learns what the subjects have left, after a reply that does not say. An outage would start from that."""
        session, sent_at = self._session, time.monotonic()
        with suppress(SluiceError):
            for subject, policy in subjects:
                reply = await session.link().call(("RL.POLICY", "PEEK", subject, policy, "DETAILS"), True)
                session.policies.read_details(reply, subject, policy, sent_at)

    def _mode(self, chosen: FailureMode | None) -> FailureMode:
        return check_failure_mode(chosen) if chosen else self._on_failure

    async def _decide_rule(
        self, command: str, key: str, rule: str, cost: int, id: str | None, on_failure: FailureMode | None
    ) -> Decision:
        if type(key) is not str or type(rule) is not str:
            check_text(key=key, rule=rule)
        session, mode, spend = self._session, self._mode(on_failure), command == "RL.TAKE"
        words = (command, key, rule, *options(cost, None, id))
        if (id or session.denials) and (recalled := session.recall(words, id)) is not None:
            return recalled
        if session.fallback.debts:
            await session.report([_claim(key, rule, cost)])
        sent_at = time.monotonic()
        try:
            decision = read_decision(await session.link().call(words, bool(id) or not spend))
        except Unavailable as outage:
            return self._decide_alone(outage, mode, [_claim(key, rule, cost)], spend, words, id)
        session.fallback.remember(account_of(rule, key), decision, sent_at)
        if not decision.allowed and spend and not id:
            session.remember_denial(words, decision)
        return decision

    async def _decide_policy(
        self,
        spend: bool,
        subject: str,
        policy: str,
        cost: int,
        costs: Mapping[str, int] | None,
        id: str | None,
        on_failure: FailureMode | None,
    ) -> Decision:
        check_text(subject=subject, policy=policy)
        session, mode = self._session, self._mode(on_failure)
        command = ("RL.CHECK",) if spend else ("RL.POLICY", "PEEK")
        words = (*command, subject, policy, *options(cost, costs, id), "DETAILS")
        if (id or session.denials) and (recalled := session.recall(words, id)) is not None:
            return recalled
        if session.fallback.debts:
            await session.report(session.policies.claims(subject, policy, cost, costs))
        sent_at = time.monotonic()
        try:
            reply = await session.link().call(words, bool(id) or not spend)
        except Unavailable as outage:
            if spend and mode == "local" and not outage.may_have_run:
                session.policies.note_if_unlearnt(subject, policy, cost, costs)
            mode = session.policies.failure_mode(subject, policy, mode)
            claims = session.policies.claims(subject, policy, cost, costs)
            return self._decide_alone(outage, mode, claims, spend, words, id)
        decision = session.policies.read_details(reply, subject, policy, sent_at)
        if not decision.allowed and spend and not id:
            session.remember_denial(words, decision)
        return decision

    def _decide_alone(
        self, outage: Unavailable, mode: FailureMode, claims: Sequence[Claim], spend: bool, words: Words, id: str | None
    ) -> Decision:
        self._session.note_outage(outage)
        if mode == "local" and claims:
            decision = binding(self._session.fallback.decide(claims, spend, outage))
        else:
            decision = uncounted(mode != "closed", outage)
        if decision.allowed and id:
            self._session.remember_admission(words, decision)
        return decision

    def _reserve_alone(
        self, outage: Unavailable, chosen: FailureMode, subjects: Subjects, costs: Mapping[str, int] | None
    ) -> Reservation:
        session = self._session
        session.note_outage(outage)
        claims: dict[DeniedBy, Claim] = {}
        for subject, policy in subjects:
            mode = session.policies.failure_mode(subject, policy, chosen)
            if mode == "closed":
                return Reservation(False, None, RETRY_AFTER, DeniedBy(subject, policy, ""), "closed", outage)
            if mode == "local":
                for claim in session.policies.claims(subject, policy, 1, costs):
                    claims[DeniedBy(subject, policy, claim.name)] = claim
        decisions = session.fallback.decide(list(claims.values()), True, outage)
        denials = [(decision.wait, limit) for decision, limit in zip(decisions, claims, strict=True) if not decision]
        wait, denied_by = max(denials) if denials else (0, None)
        return Reservation(not denials, None, wait, denied_by, "local" if claims else "open", outage)
