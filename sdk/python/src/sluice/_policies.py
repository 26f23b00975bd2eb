"""What the client knows of the server's policies, which it applies in an outage."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ._fallback import MAX_KEYS, Claim, Fallback, Recent, account_of
from ._options import FailureMode
from ._rate import read_rate
from ._results import Decision, Fields, Reply, by_name, items, read_decision, read_texts
from ._runtime import Connection

# Only the server matches subjects to overrides, so a description starts after the last of them.
_PAST_OVERRIDES = str(2**31 - 1)


class _Policy(NamedTuple):
    fails_closed: bool
    shadow: bool
    rules: dict[str, str]
    units: dict[str, str]


_UNKNOWN = _Policy(False, False, {}, {})


@dataclass
class _UnlearntUsage:
    """The sum of what a subject was admitted under a policy that the client had not learnt."""

    subject: str
    policy: str
    cost: int = 0
    costs: Counter[str] = field(default_factory=Counter)
    last_at: float = 0


def _by_unit(costs: Mapping[str, int] | None) -> dict[str, int]:
    return {unit.lower(): amount for unit, amount in (costs or {}).items()}


class Policies:
    def __init__(self, fallback: Fallback) -> None:
        self._fallback = fallback
        self._digest: Reply = None
        self._by_name: dict[str, _Policy] = {}
        # The rules of each subject's limits, by name, as of the server's last decision.
        self._subjects: Recent[dict[str, str]] = Recent()
        self._unlearnt: dict[str, _UnlearntUsage] = {}
        self._unlearnt_lock = threading.Lock()

    async def refresh(self, connection: Connection) -> None:
        """Reads the policies if they have changed, and charges what was admitted without them."""
        await self._read(connection)
        with self._unlearnt_lock:
            for usage in self._unlearnt.values():
                for claim in self.claims(usage.subject, usage.policy, usage.cost, usage.costs):
                    # The sum may span many periods of a short limit, so it counts for at most the limit's capacity.
                    if rate := read_rate(claim.rule):
                        self._fallback.charge(claim._replace(cost=min(claim.cost, rate.capacity)), usage.last_at)
            self._unlearnt.clear()

    def note_if_unlearnt(self, subject: str, policy: str, cost: int, costs: Mapping[str, int] | None) -> bool:
        """Records the costs of an admitted call if its policy is unknown, and tells whether it is."""
        policy = policy.lower()
        if policy in self._by_name or self._rules(subject, policy):
            return False
        with self._unlearnt_lock:
            account = account_of(policy, subject)
            usage = self._unlearnt.get(account) or _UnlearntUsage(subject, policy)
            if len(self._unlearnt) < MAX_KEYS:
                self._unlearnt[account] = usage
            usage.cost += cost
            usage.costs.update(_by_unit(costs))
            usage.last_at = time.monotonic()
        return True

    def settle(self, subject: str, policy: str, estimate: Mapping[str, int], actual: Mapping[str, int] | None) -> None:
        """Corrects the estimate of a reservation that was decided here."""
        estimates = _by_unit(estimate)
        differences = {unit: amount - estimates.get(unit, 0) for unit, amount in _by_unit(actual).items()}
        self.note_if_unlearnt(subject, policy, 0, differences)
        for claim in self.claims(subject, policy, 0, differences):
            self._fallback.charge(claim, time.monotonic())

    async def _read(self, connection: Connection) -> None:
        digest = await connection.send(("RL.POLICY", "DIGEST"))
        if digest == self._digest:
            return
        policies = {}
        for name in by_name(items(await connection.send(("RL.POLICY", "LIST")))):
            fields = Fields(await connection.send(("RL.POLICY", "DESCRIBE", name, "FROM", _PAST_OVERRIDES)))
            closed, shadow = fields.text("on_failure") == "closed", fields.number("shadow") == 1
            policies[name] = _Policy(closed, shadow, fields.texts("limits"), fields.texts("units"))
        self._by_name, self._digest = policies, digest

    def read_details(self, reply: Reply, subject: str, policy: str, sent_at: float) -> Decision:
        """Reads a reply with DETAILS, and remembers the decision of each limit."""
        whole, each, binding_name, assigned = items(reply)
        decision, policy = read_decision(whole, str(binding_name or "")), policy.lower()
        decision.limits = [read_decision(part, name) for name, part in by_name(items(each)).items()]
        known = read_texts(assigned) or self._by_name.get(policy, _UNKNOWN).rules
        # A limit that only an override has is named by its period.
        rules = {limit.name: known.get(limit.name) or f"{limit.limit}/{limit.name}" for limit in decision.limits}
        self._subjects.set(account_of(policy, subject), known if rules == known else rules)
        for limit in decision.limits:
            self._fallback.remember(account_of(f"{policy} {limit.name}", subject), limit, sent_at)
        return decision

    def claims(self, subject: str, policy: str, cost: int, costs: Mapping[str, int] | None) -> list[Claim]:
        """Returns what a call asks of each limit that can be counted here."""
        policy = policy.lower()
        units = self._by_name.get(policy, _UNKNOWN).units
        amounts = _by_unit(costs)
        return [
            Claim(
                account=account_of(f"{policy} {name}", subject),
                name=name,
                rule=rule,
                cost=amounts.get(units[name], 0) if units.get(name) else cost,
                adjustment=("RL.POLICY", "ADJUST", subject, policy),
                options=("LIMIT", name),
                needs_room=bool(units.get(name)),
            )
            for name, rule in self._rules(subject, policy).items()
            if not rule.startswith("concurrent:")
        ]

    def failure_mode(self, subject: str, policy: str, chosen: FailureMode) -> FailureMode:
        """Returns who decides on a subject in an outage. A choice of "local" leaves that to the policy."""
        if chosen != "local":
            return chosen
        known = self._by_name.get(policy.lower(), _UNKNOWN)
        if known.shadow or not self._rules(subject, policy.lower()):
            return "open"
        return "closed" if known.fails_closed else "local"

    def _rules(self, subject: str, policy: str) -> dict[str, str]:
        rules = self._subjects.get(account_of(policy, subject))
        return self._by_name.get(policy, _UNKNOWN).rules if rules is None else rules
