// Tries the libraries that coordinate several processes, and fails if one misbehaves.
const assert = require('node:assert/strict')
const { setTimeout: sleep } = require('node:timers/promises')
const Bottleneck = require('bottleneck')
const IORedis = require('ioredis')
const Redlock = require('redlock')
// bottleneck needs the callbacks of node-redis 3.
const redis3 = require('redis3')

const servers = process.argv.slice(2).map((port) => ({ host: '127.0.0.1', port: Number(port) }))

async function tryBottleneck(datastore, Redis) {
  const maxConcurrent = 2
  const jobsEach = 10
  // With no heartbeat, only a message can tell an instance that another has freed a place.
  // An instance that has been silent must then not be dropped either.
  const hour = 3_600_000
  const options = { id: datastore, datastore, Redis, maxConcurrent, heartbeatInterval: hour, clientTimeout: hour }
  const limiters = [0, 1, 2].map((i) => new Bottleneck({ ...options, clientOptions: servers[i % servers.length] }))
  for (const limiter of limiters) await limiter.ready()

  let running = 0
  let most = 0
  async function job() {
    most = Math.max(most, ++running)
    await sleep(5)
    running--
  }
  await Promise.all(limiters.flatMap((limiter) => Array.from({ length: jobsEach }, () => limiter.schedule(job))))
  assert.ok(most <= maxConcurrent, `${most} jobs ran at once`)
  assert.equal(await limiters[0].done(), limiters.length * jobsEach)

  const heard = Promise.all(limiters.map((limiter) => new Promise((resolve) => limiter.once('message', resolve))))
  await limiters[0].publish('hello')
  assert.deepEqual(await heard, ['hello', 'hello', 'hello'])
}

async function tryRedlock() {
  const [first, second] = [servers[0], servers.at(-1)].map((server) => new Redlock([new IORedis(server)], { retryCount: 0 }))
  // These are in different slots.
  const lock = await first.lock(['account:1', 'account:2'], 600_000)
  await assert.rejects(second.lock(['account:2', 'account:3'], 600_000), Redlock.LockError)
  await (await lock.extend(600_000)).unlock()
  await second.lock(['account:1', 'account:2'], 600_000)
}

Promise.all([tryBottleneck('ioredis', IORedis), tryBottleneck('redis', redis3), tryRedlock()]).then(() => process.exit())
