"""Finds what a request costs by its route.

A router may serve /Reports/ or /static/../reports as /reports, so a request pays for
the dearest route that any reading of its path leads to.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._words import amount

_PATTERN = re.compile(r"(?:([A-Z]+) +)?(/\S*)")
_WILDCARD = re.compile(r"\{\w+\}")


class Price(NamedTuple):
    route: str
    cost: int


_USUAL = Price("other", 1)


class _Route:
    def __init__(self, pattern: str, cost: int) -> None:
        if not (match := _PATTERN.fullmatch(pattern)):
            raise ValueError(f'a route in costs looks like "POST /reports/{{id}}", unlike {pattern!r}')
        amount(f"the cost of {pattern!r}", cost)
        self.price, self._method = Price(pattern, cost), match[1]
        segments = re.sub(r"\{\w+\.\.\.\}$", "", match[2]).split("/")[1:]
        self._has_subtree = segments[-1] == ""
        segments = segments[:-1] if self._has_subtree else segments
        # None stands for any one segment.
        self._segments = [None if _WILDCARD.fullmatch(part) else part.replace("{$}", "") for part in segments]
        if any(part and re.search(r"^:|[{}<>*]", part) for part in self._segments):
            raise ValueError(f"in {pattern!r}, write {{name}} for any one segment, and end with / for all below a path")
        widths = [int(part is None) for part in self._segments]
        self.precedence = ([*widths, 2 if self._has_subtree else -1], not self._method, self._method == "GET", -cost)

    def matches(self, method: str, segments: Sequence[str], fold: bool) -> bool:
        if self._method not in (None, method, "GET" if method == "HEAD" else None):
            return False
        if len(segments) < len(self._segments) or (len(segments) > len(self._segments) and not self._has_subtree):
            return False
        return all(
            bool(given) if wanted is None else given == (wanted.lower() if fold else wanted)
            for wanted, given in zip(self._segments, segments, strict=False)
        )


class PriceList:
    def __init__(self, costs: Mapping[str, int]) -> None:
        routes = [_Route(pattern, cost) for pattern, cost in costs.items()]
        self._routes = sorted(routes, key=lambda route: route.precedence)

    def find(self, method: str, path: str) -> Price:
        """Takes the decoded path, which is what ASGI and WSGI routers see."""
        if not self._routes:
            return _USUAL
        dearest = self._match(method, path.split("/")[1:], fold=False)
        # A final slash counts only where the pattern itself has it.
        slash = [""] if path.endswith("/") and path.count("/") == dearest.route.count("/") else []
        parts = [part.partition(";")[0] for part in re.split(r"[/\\]", path.lower())]
        names = [part for part in parts if part]
        for reading in (names, _resolve_dots(names)):
            price = self._match(method, [*reading, *slash] or [""], fold=True)
            if price.cost > dearest.cost or (price.cost == dearest.cost and price is not _USUAL):
                dearest = price
        return dearest

    def _match(self, method: str, segments: Sequence[str], fold: bool) -> Price:
        return next((route.price for route in self._routes if route.matches(method, segments, fold)), _USUAL)


def _resolve_dots(names: Sequence[str]) -> list[str]:
    resolved: list[str] = []
    for name in names:
        if name == "..":
            del resolved[-1:]
        elif name != ".":
            resolved.append(name)
    return resolved
