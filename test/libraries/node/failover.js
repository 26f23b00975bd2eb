// Runs a failover trial on each client in each mode, and prints the outcomes. See failover_test.go.
const { setTimeout: sleep } = require('node:timers/promises')
const IORedis = require('ioredis')
const { createClient, createCluster, createSentinel } = require('redis')

const host = '127.0.0.1'
const [leader, follower] = process.argv.slice(2).map((port) => ({ host, port: Number(port) }))

const clients = {
  'ioredis,plain': new IORedis(follower),
  'ioredis,cluster': new IORedis.Cluster([leader]),
  'ioredis,sentinel': new IORedis({ name: 'mymaster', sentinels: [leader], failoverDetector: true }),
  'node-redis,plain': createClient({ socket: follower }),
  'node-redis,cluster': createCluster({
    // It keeps no followers from the slot map, and by default tries a dead node for 5 seconds.
    rootNodes: [{ socket: leader }, { socket: follower }],
    topologyRefreshOnReconnectionAttemptStrategy: 500,
  }),
  'node-redis,sentinel': createSentinel({ name: 'mymaster', sentinelRootNodes: [leader] }),
}

async function trial([name, client]) {
  client.on('error', (error) => console.error(name, error.message))
  if (name.startsWith('node-redis')) await client.connect()
  for (let acknowledged = 0; ; await sleep(20)) {
    try {
      const port = await client.get('leader')
      const last = await client.incr(name)
      acknowledged++
      if (port && (!name.endsWith('sentinel') || (await client.info('server')).includes(`tcp_port:${port}`))) {
        return [name, { acknowledged, last }]
      }
    } catch (error) {
      console.error(name, error.message)
    }
  }
}

Promise.all(Object.entries(clients).map(trial)).then((outcomes) => {
  process.stdout.write(`${JSON.stringify(Object.fromEntries(outcomes))}\n`, () => process.exit())
})
