"""Checks a call's arguments and turns them into words, so that a mistake shows in an outage too."""

import math
import secrets
from collections.abc import Mapping

from ._results import Words

MAX_AMOUNT = 10**15


def check_text(**texts: str) -> None:
    for name, text in texts.items():
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a str, not {type(text).__name__}")


def amount(name: str, value: int) -> str:
    if type(value) is not int or not 0 <= value <= MAX_AMOUNT:
        raise ValueError(f"{name} must be a whole number from 0 to 10^15, not {value!r}")
    return str(value)


def milliseconds(name: str, seconds: float) -> str:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds, not {seconds!r}")
    return str(math.ceil(seconds * 1000))


def options(
    cost: int = 1, costs: Mapping[str, int] | None = None, id: str | None = None, ttl: float | None = None
) -> Words:
    words: Words = () if cost == 1 else ("COST", amount("cost", cost))
    if costs:
        for unit, value in costs.items():
            check_text(unit=unit)
            words += ("UNIT", unit, amount(f"the cost in {unit}", value))
    if ttl is not None:
        words += ("TTL", milliseconds("ttl", ttl))
    if id:
        check_text(id=id)
        words += ("ID", id)
    return words


def new_id() -> str:
    return secrets.token_hex(16)
