"""Tries what uses keys of many slots as one, and fails if any of it misbehaves."""

import sys

import limits
import redis
from limits.storage import storage_from_string

URL = f"redis://127.0.0.1:{sys.argv[-1]}"
KEYS = [f"user:{number}" for number in range(30)]

client = redis.Redis.from_url(URL)
with client.pipeline() as pipeline:
    pipeline.watch(*KEYS)
    pipeline.multi()
    for key in KEYS:
        pipeline.incr(key)
    assert pipeline.execute() == [1] * len(KEYS)

storage = storage_from_string(URL)
limiter, rate = limits.strategies.FixedWindowRateLimiter(storage), limits.parse("1/year")
assert all(limiter.hit(rate, key) for key in KEYS)
assert not any(limiter.test(rate, key) for key in KEYS)
assert storage.reset() == len(KEYS)
assert all(limiter.test(rate, key) for key in KEYS)
