// The application of the benchmark's Node cases. It prints the decisions a second of each round.
//
//   node build/bench.js sluice|rate-limiter-flexible HOST:PORT CALLERS ROUNDS SECONDS

import assert from "node:assert";
import { Redis } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import { Sluice } from "sluice-client";

const [library, address = "", ...numbers] = process.argv.slice(2);
const [callers = 0, rounds = 0, seconds = 0] = numbers.map(Number);
const keys = Array.from({ length: 10_000 }, (_, number) => `user:${number}`);

function taker(): (key: string) => Promise<unknown> {
  if (library === "sluice") {
    const sluice = new Sluice({ addresses: [address], timeoutMs: 60_000, onFailure: "closed" });
    return async (key) => assert((await sluice.take(key, "fixed:1000000/m")).allowed);
  }
  // This limiter rejects a call that it denies.
  const limiter = new RateLimiterRedis({ storeClient: new Redis(`redis://${address}`), points: 1e6, duration: 60 });
  return (key) => limiter.consume(key);
}

const take = taker();
for (let round = 0; round < rounds; round++) {
  const start = performance.now();
  let calls = 0;
  const callUntilTheEnd = async () => {
    while (performance.now() - start < seconds * 1000) await take(keys[calls++ % keys.length] ?? "");
  };
  await Promise.all(Array.from({ length: callers }, callUntilTheEnd));
  console.log((calls * 1000) / (performance.now() - start));
}
process.exit();
