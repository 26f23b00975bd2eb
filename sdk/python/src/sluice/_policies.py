"""What the client knows of the server's policies, which it applies in an outage."""

from collections.abc import Mapping
from typing import NamedTuple

from ._fallback import Claim, Fallback, Recent, account_of
from ._options import FailureMode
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


class Policies:
    def __init__(self, fallback: Fallback) -> None:
        self._fallback = fallback
        self._digest: Reply = None
        self._by_name: dict[str, _Policy] = {}
        # The rules of each subject's limits, by name, as of the server's last decision.
        self._subjects: Recent[dict[str, str]] = Recent()

    async def refresh(self, connection: Connection) -> None:
        """Reads the policies if they have changed."""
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
        amounts = {unit.lower(): amount for unit, amount in (costs or {}).items()}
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
