"""The application of the benchmark's Python cases. It prints the decisions a second of each round.

python bench.py sluice|limits asyncio|blocking HOST:PORT CALLERS ROUNDS SECONDS
"""

import asyncio
import itertools
import sys
import time
from collections.abc import Awaitable, Callable

import limits
import limits.aio.storage
import limits.aio.strategies

import sluice

library, style, address = sys.argv[1:4]
callers, rounds, seconds = int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6])
keys = itertools.cycle([f"user:{number}" for number in range(10_000)])
RULE, LIMIT = "fixed:1000000/m", limits.RateLimitItemPerMinute(1_000_000)


def asyncio_taker() -> Callable[[str], Awaitable[object]]:
    if library == "sluice":
        client = sluice.AsyncClient(address, timeout=60, on_failure="closed")
        return lambda key: client.take(key, RULE)
    storage = limits.aio.storage.RedisStorage(f"async+redis://{address}", implementation="redispy")
    limiter = limits.aio.strategies.FixedWindowRateLimiter(storage)
    return lambda key: limiter.hit(LIMIT, key)


def blocking_taker() -> Callable[[str], object]:
    if library == "sluice":
        client = sluice.Client(address, timeout=60, on_failure="closed")
        return lambda key: client.take(key, RULE)
    limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.RedisStorage(f"redis://{address}"))
    return lambda key: limiter.hit(LIMIT, key)


async def measure_asyncio() -> None:
    take = asyncio_taker()

    async def call_until(end: float) -> int:
        calls = 0
        while time.monotonic() < end:
            assert await take(next(keys))
            calls += 1
        return calls

    for _ in range(rounds):
        start = time.monotonic()
        calls = await asyncio.gather(*(call_until(start + seconds) for _ in range(callers)))
        print(sum(calls) / (time.monotonic() - start))


def measure_blocking() -> None:
    take = blocking_taker()
    for _ in range(rounds):
        start, calls = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            assert take(next(keys))
            calls += 1
        print(calls / (time.monotonic() - start))


if style == "asyncio":
    asyncio.run(measure_asyncio())
else:
    measure_blocking()
