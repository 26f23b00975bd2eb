"""Scans a cluster as a Cluster client and as a plain one, and fails if a key is missed or repeated."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import redis
import redis.asyncio

HOST = "127.0.0.1"
PORTS = [int(port) for port in sys.argv[1:]]
KEYS = sorted(f"user:{number}".encode() for number in range(30))

for port in PORTS:
    cluster = redis.RedisCluster(HOST, port)
    assert len(cluster.get_primaries()) > 1
    for key in KEYS:
        cluster.set(key, 1)
    assert sorted(cluster.scan_iter()) == KEYS
    assert sorted(cluster.scan_iter(match="user:?", count=1000)) == [key for key in KEYS if len(key) == len("user:0")]

# These come from the same host, with the same options, and at once.
for port in PORTS:
    assert sorted(redis.Redis(HOST, port).scan_iter()) == KEYS


async def scan_asynchronously() -> list[bytes]:
    async with redis.asyncio.RedisCluster(HOST, PORTS[0]) as client:
        return [key async for key in client.scan_iter()]


assert sorted(asyncio.run(scan_asynchronously())) == KEYS


def finish_scan(client: redis.Redis, cursor: int, keys: list[bytes]) -> list[bytes]:
    while cursor:
        try:
            cursor, page = client.scan(cursor)
        except redis.exceptions.TryAgainError as error:
            assert "scan again" in str(error)
            return sorted(client.scan_iter())
        keys += page
    return sorted(keys)


# Plain clients that all begin before any goes on, as a Cluster client does. They go on together, or one after the other.
clients = [redis.Redis(HOST, port) for port in PORTS]
for threads in (len(clients), 1):
    cursors, pages = zip(*[client.scan(0) for client in clients])
    with ThreadPoolExecutor(threads) as pool:
        assert list(pool.map(finish_scan, clients, cursors, pages)) == [KEYS] * len(clients)
