"""Scans a cluster as a Cluster client and as a plain one, and fails if a key is missed or repeated."""

import sys

import redis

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
