"""Words a decision as X-RateLimit, Retry-After, and the fields of draft-ietf-httpapi-ratelimit-headers-12."""

import math
import time
from collections.abc import Sequence
from urllib.parse import quote

from ._rate import Rate
from ._results import Decision

_LARGEST_INTEGER = 999_999_999_999_999  # of a Structured Field


def limit_headers(decision: Decision, name: str, rate: Rate | None, others: Sequence[Decision]) -> dict[str, str]:
    """Describes the limit that binds, and then the others. A time that never comes is left out."""
    if decision.limit < 0:
        return {}
    # The draft has no window shorter than a second, and rounding one would misstate the rate.
    if rate and rate.capacity == decision.limit and not rate.period_varies and rate.period_ms % 1000 == 0:
        quota = _item(name, "q", rate.quota, rate.period_ms / 1000)
    else:
        quota = _item(name, "q", decision.limit)
    states = [_state(name, decision, decision.allowed)]
    states += [_state(other.name, other, other.allowed or decision.allowed) for other in others]
    headers = {
        "x-ratelimit-limit": str(decision.limit),
        "x-ratelimit-remaining": str(decision.remaining),
        "ratelimit": ", ".join(states),
        "ratelimit-policy": ", ".join([quota, *(_item(other.name, "q", other.limit) for other in others)]),
    }
    if decision.reset < math.inf:
        headers["x-ratelimit-reset"] = str(math.ceil(time.time() + decision.reset))
    if not decision.allowed and decision.wait < math.inf:
        headers["retry-after"] = str(math.ceil(decision.wait))
    return headers


def _state(name: str, decision: Decision, allowed: bool) -> str:
    return _item(name, "a", decision.remaining, decision.reset if allowed else decision.wait)


def _item(name: str, parameter: str, amount: int, window: float = math.inf) -> str:
    item = f'"{quote(name, safe="")}";{parameter}={min(amount, _LARGEST_INTEGER)}'
    return item if window == math.inf else f"{item};w={math.ceil(window)}"
