"""Runs a failover trial on redis-py in each mode, and prints the outcomes. See failover_test.go."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.exceptions import RedisClusterException

HOST = "127.0.0.1"
LEADER, FOLLOWER = map(int, sys.argv[1:])

CLIENTS: dict[str, redis.Redis | redis.RedisCluster] = {
    "redis-py,plain": redis.Redis(HOST, FOLLOWER),
    "redis-py,cluster": redis.RedisCluster(HOST, LEADER),
    # It asks only the sentinels that it was given.
    "redis-py,sentinel": redis.Sentinel([(HOST, LEADER), (HOST, FOLLOWER)]).master_for("mymaster"),
}


def trial(name: str) -> dict[str, int]:
    client, acknowledged = CLIENTS[name], 0
    while True:
        try:
            port = client.get("leader")
            last = client.incr(name)
            acknowledged += 1
            if port and (not name.endswith("sentinel") or client.info("server")["tcp_port"] == int(port)):
                return {"acknowledged": acknowledged, "last": last}
        except (redis.RedisError, RedisClusterException) as error:
            print(name, error, file=sys.stderr)
        time.sleep(0.02)


with ThreadPoolExecutor(len(CLIENTS)) as pool:
    print(json.dumps(dict(zip(CLIENTS, pool.map(trial, CLIENTS)))))
