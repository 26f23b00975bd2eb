"""Reads the rate out of a rule, for the headers and the local limit. Only the server judges a rule."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

_DAY = 86_400_000
# The first entry that a unit starts with gives its milliseconds. Calendar units are taken at their longest.
_UNITS = {
    **{"ms": 1, "mil": 1, "mo": 31 * _DAY, "s": 1000, "m": 60_000, "h": 3_600_000},
    **{"d": _DAY, "w": 7 * _DAY, "q": 92 * _DAY, "y": 366 * _DAY},
}
_AMOUNT = r"(\d[\d,_]*(?:\.\d+)?|\.\d+)(?:\s*([km])(?![a-qs-z]))?"
_RATE = re.compile(rf"{_AMOUNT}[a-z\s]*?(?:/|per|[rq]p)([^,]+)")
_BURST = re.compile(rf"burst\s*=\s*{_AMOUNT}")
_SPAN = re.compile(r"(\d*\.?\d+)?\s*([a-z]+)")


class Rate(NamedTuple):
    quota: int
    period_ms: int
    capacity: int
    period_varies: bool


def _amount(digits: str, suffix: str | None) -> Fraction:
    return Fraction(re.sub("[,_]", "", digits)) * {"k": 1000, "m": 1_000_000, None: 1}[suffix]


@lru_cache(maxsize=1024)
def read_rate(rule: str) -> Rate | None:
    text = rule[:256].lower()
    if not (match := _RATE.search(text)):
        return None
    period = Fraction()
    for count, unit in _SPAN.findall(match[3]):
        period += Fraction(count or 1) * next((ms for name, ms in _UNITS.items() if unit.startswith(name)), 0)
    if period < 1:
        return None
    quota, burst = _amount(match[1], match[2]), _BURST.search(text)
    capacity = int(_amount(burst[1], burst[2])) if burst else max(int(quota), min(1, quota.numerator))
    return Rate(quota.numerator, int(period * quota.denominator), capacity, bool(re.search("mo|q|ye|yr", match[3])))
