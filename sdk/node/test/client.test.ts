import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type ClientOptions, DeniedError, Sluice } from "sluice-client";

/** Only a failing test waits this long. */
const patienceMs = 60_000;
const llm = [{ key: "key:1", policy: "llm" }];

async function eventually(done: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + patienceMs; !(await done()); await sleep(20)) assert.ok(Date.now() < deadline);
}

async function startServer(t: TestContext, ...flags: string[]) {
  const { SDK_SERVER = "", SDK_POLICIES = "" } = process.env;
  const child = spawn(SDK_SERVER, [
    "serve",
    "--ephemeral",
    "--listen=127.0.0.1:0",
    "--policies",
    SDK_POLICIES,
    ...flags,
  ]);
  t.after(() => child.kill("SIGKILL"));
  const port = await new Promise<number>((resolve, reject) => {
    child.on("exit", reject).stderr.on("data", (log) => {
      const match = /127\.0\.0\.1:(\d+)/.exec(log);
      if (match) resolve(Number(match[1]));
    });
  });
  return { child, port };
}

function open(t: TestContext, port: number, options: Partial<ClientOptions> = {}): Sluice {
  const logger = { info() {}, warn() {}, error() {} };
  const sluice = new Sluice({ addresses: [`127.0.0.1:${port}`], timeoutMs: patienceMs, logger, ...options });
  t.after(() => sluice.close());
  return sluice;
}

/** Connects a client through a proxy that keeps what it writes, and can lose a reply or refuse connections. */
async function start(t: TestContext) {
  const { port } = await startServer(t);
  const proxy = { writes: [] as string[], losesReplyTo: "nothing", refuses: false, refusesAfterLoss: false };
  const listener = createServer((client) => {
    const server = connect(port, "127.0.0.1");
    const end = () => [client.destroy(), server.destroy()];
    let losing = false;
    for (const socket of [client, server]) socket.on("error", end).on("close", end);
    server.on("data", (data) => (losing ? end() : client.write(data)));
    client.on("data", (data) => {
      if (proxy.refuses) return end();
      proxy.writes.push(String(data));
      if (data.includes(proxy.losesReplyTo)) [losing, proxy.losesReplyTo] = [true, "nothing"];
      if (losing) proxy.refuses = proxy.refusesAfterLoss;
      return server.write(data);
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close());
  const proxyPort = (listener.address() as AddressInfo).port;
  return { sluice: open(t, proxyPort), proxy, proxyPort, port };
}

const takesIn = (text: string) => text.split("RL.TAKE").length - 1;

test("take, peek and wait", async (t) => {
  const { sluice } = await start(t);
  const first = { allowed: true, limit: 2, remaining: 1, waitMs: 0, resetMs: 1_800_000 };
  assert.deepEqual(await sluice.take("é\r\n\ud800", "2/h"), { ...first, source: "server", degraded: false });
  assert.equal((await sluice.peek("é\r\n\ud800", "2/h")).remaining, 1);
  assert.equal((await sluice.take("k", "2/h", { cost: 3 })).waitMs, Infinity);
  await sluice.take("k", "1/h");
  await assert.rejects(sluice.wait("k", "1/h", { timeoutMs: patienceMs }), DeniedError);
  await assert.rejects(sluice.wait("k", "1/h", { cost: 2 }), /however long it waits/);
  await assert.rejects(sluice.wait("k", "1/h", { signal: AbortSignal.timeout(20) }));
  for (let i = 0; i < 3; i++) assert.ok((await sluice.wait("quick", "1/50ms")).allowed);
});

test("mistakes are errors", async (t) => {
  const { sluice } = await start(t);
  await assert.rejects(sluice.take("k", "2/fortnight", { onFailure: "open" }), /invalid rule/);
  await assert.rejects(sluice.take("k", "2/h", { cost: -1 }), /cost must be a whole number/);
  assert.throws(() => new Sluice({ addresses: ["redis://localhost:6379"] }), /HOST:PORT/);
  await sluice.close();
  await assert.rejects(sluice.take("k", "2/h"), /closed/);
});

test("options that plain JavaScript misplaces are refused, and change nothing", async (t) => {
  const { sluice } = await start(t);
  await sluice.assign("key:1", "llm", { plan: "pro" });
  for (const options of [3, "pro", { tokens: 3 }] as never[]) {
    const calls = [
      sluice.take("k", "2/h", options),
      sluice.peek("k", "2/h", options),
      sluice.wait("k", "2/h", options),
      sluice.takeAll({ k: "2/h" }, options),
      sluice.check("key:1", "llm", options),
      sluice.peekPolicy("key:1", "llm", options),
      sluice.reserve(llm, options),
      sluice.assign("key:1", "llm", options),
      sluice.grant("key:1", "llm", "tpm", 5, options),
    ];
    await Promise.all(calls.map((call) => assert.rejects(call, /options must be an object|unknown option "tokens"/)));
  }
  assert.equal((await sluice.peek("k", "2/h")).remaining, 2);
  assert.equal((await sluice.usage("key:1", "llm")).plan, "pro");
});

test("plans", async (t) => {
  const { sluice } = await start(t);
  const spend = (tokens: number) => sluice.check("key:1", "llm", { costs: { tokens } });
  assert.ok((await spend(1000)).allowed);
  assert.equal((await spend(500)).name, "tpm");
  for (let i = 0; i < 2; i++) {
    assert.equal((await sluice.grant("key:1", "llm", "tpm", 600, { id: "payment" })).limits.tpm?.credits, 600);
  }
  assert.ok((await spend(500)).allowed);
  const anchor = new Date("2027-01-31");
  assert.equal((await sluice.assign("key:1", "llm", { plan: "pro", anchor })).limits.rpm?.limit, 600);
  const assignment = { key: "key:1", plan: "pro", planMissing: false, limits: {}, anchor, ttlMs: undefined };
  assert.deepEqual(await sluice.assignments("llm"), [assignment]);
  await sluice.block("key:1", "llm", Infinity);
  assert.equal((await sluice.usage("key:1", "llm")).blockedMs, Infinity);
  assert.ok(!(await sluice.peekPolicy("key:1", "llm")).allowed);
});

test("a reservation settles however its work ends", async (t) => {
  const { sluice } = await start(t);
  const failing = sluice.reservation(llm, { costs: { tokens: 900 } }, async ({ costs }) => {
    assert.deepEqual((await sluice.reserve(llm)).deniedBy, { ...llm[0], name: "streams" });
    await assert.rejects(
      sluice.reservation(llm, {}, () => assert.fail()),
      DeniedError,
    );
    costs.tokens = 100;
    throw new Error("the model failed");
  });
  await assert.rejects(failing, /the model failed/);
  assert.equal((await sluice.usage("key:1", "llm")).limits.tpm?.used, 100);
  await assert.rejects(
    sluice.reservation(llm, {}, ({ costs }) => Object.assign(costs, { tokens: -1 })),
    /tokens/,
  );
  assert.equal((await sluice.usage("key:1", "llm")).limits.streams?.used, 0);
});

test("a reservation outlasts an outage", async (t) => {
  const { sluice, proxy, port } = await start(t);
  await sluice.reservation(llm, { costs: { tokens: 900 } }, () => Object.assign(proxy, { refuses: true }));
  const alone = await sluice.reserve(llm, { costs: { tokens: 900 } });
  assert.deepEqual([alone.source, alone.deniedBy?.name], ["local", "tpm"]);
  proxy.refuses = false;
  const other = open(t, port);
  await eventually(async () => (await other.usage("key:1", "llm")).limits.streams?.used === 0);
});

test("a reservation in an outage is charged its actual cost", async (t) => {
  const { sluice, proxy, proxyPort } = await start(t);
  await sluice.peek("k", "9/d");
  proxy.refuses = true;
  await sluice.peek("k", "9/d");
  const clients = Object.entries({ informed: sluice, late: open(t, proxyPort) });
  for (const [key, client] of clients) {
    const subjects = [{ key, policy: "llm" }];
    await client.reservation(subjects, { costs: { tokens: 200 } }, ({ costs }) => Object.assign(costs, { tokens: 50 }));
    for (const isOpen of [true, false]) {
      const { ticket } = await client.reserve(subjects, { costs: { tokens: 200 }, id: "request-1" });
      assert.equal(await client.settle(ticket, { tokens: 600 }), isOpen);
    }
  }
  proxy.refuses = false;
  for (const [key, client] of clients) {
    await eventually(async () => !(await client.peekPolicy(key, "llm")).degraded);
    await client.peekPolicy(key, "llm");
    assert.equal((await client.usage(key, "llm")).limits.tpm?.used, 650, key);
  }
});

test("a share bounds what one process admits in an outage", async (t) => {
  const { child, port } = await startServer(t);
  const sluice = open(t, port, { share: 0.1 });
  assert.equal((await sluice.take("seen", "1000/d", { cost: 600 })).remaining, 400);
  child.kill("SIGKILL");
  await once(child, "exit");
  assert.equal((await sluice.take("seen", "1000/d")).remaining, 39);
  assert.equal((await sluice.take("unseen", "1000/d")).remaining, 99);
});

test("a call that may have run is sent again only with an ID", async (t) => {
  const { sluice, proxy } = await start(t);
  for (const [key, id, source] of [
    ["a", undefined, "local"],
    ["b", "request-1", "server"],
  ] as const) {
    proxy.losesReplyTo = "RL.TAKE";
    assert.equal((await sluice.take(key, "9/d", { id })).source, source);
    assert.equal((await sluice.peek(key, "9/d")).remaining, 8);
  }
  assert.equal(takesIn(proxy.writes.join("")), 3);
});

test("a call with an ID is charged once, however an outage meets it", async (t) => {
  const { sluice, proxy, port } = await start(t);
  const other = open(t, port);
  const take = (key: string) => sluice.take(key, "9/d", { id: "request-1" });
  proxy.losesReplyTo = "RL.TAKE";
  proxy.refusesAfterLoss = true;
  assert.ok((await take("ran")).outage?.mayHaveRun);
  for (let i = 0; i < 2; i++) assert.equal((await take("unsent")).remaining, 8);
  proxy.refuses = false;
  await eventually(async () => !(await sluice.peek("k", "9/d")).degraded);
  proxy.refuses = true;
  assert.ok((await take("lost")).outage?.mayHaveRun);
  proxy.refuses = false;
  await eventually(async () => !(await sluice.peek("k", "9/d")).degraded);
  assert.ok((await take("unsent")).allowed);
  await sluice.close();
  for (const key of ["ran", "unsent", "lost"]) {
    await eventually(async () => (await other.peek(key, "9/d")).remaining < 9);
    assert.equal((await other.peek(key, "9/d")).remaining, 8, key);
  }
});

test("a report that may have run is not repeated once its ID is forgotten", async (t) => {
  const { sluice, proxy } = await start(t);
  const reports = () => proxy.writes.join("").split("RL.ADJUST").length - 1;
  proxy.refuses = true;
  assert.equal((await sluice.take("k", "9/d")).source, "local");
  Object.assign(proxy, { losesReplyTo: "RL.ADJUST", refusesAfterLoss: true, refuses: false });
  await eventually(async () => reports() === 1);
  // The report's own attempts give up while these calls are made.
  for (let i = 0; i < 3; i++) {
    assert.ok((await sluice.peek("other", "9/d")).degraded);
    await sleep(50);
  }
  const now = performance.now.bind(performance);
  t.mock.method(performance, "now", () => now() + 55_000);
  proxy.refuses = false;
  await eventually(async () => !(await sluice.peek("k", "9/d")).degraded);
  assert.equal((await sluice.peek("k", "9/d")).remaining, 8);
  assert.equal(reports(), 1);
});

test("calls share a write, and a long denial is remembered", async (t) => {
  const { sluice, proxy } = await start(t);
  await sluice.peek("k", "9/d");
  await Promise.all(Array.from({ length: 64 }, () => sluice.take("k", "9/d")));
  assert.equal(Math.max(...proxy.writes.map(takesIn)), 64);
  await eventually(async () => (await sluice.take("k", "9/d")).source === "memory");
  assert.equal((await sluice.take("k", "9/d", { id: "request-1" })).source, "server");
  await eventually(async () => (await sluice.take("k", "9/d")).source === "server");
});

test("a busy event loop is no outage", async (t) => {
  const sluice = open(t, (await startServer(t)).port, { timeoutMs: 1000 });
  await sluice.peek("k", "9/d");
  const decision = sluice.take("k", "9/d");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
  assert.ok(!(await decision).degraded);
});

test("the breaker opens on silence and closes again", async (t) => {
  const { child, port } = await startServer(t);
  const sluice = open(t, port, { timeoutMs: undefined, onFailure: "closed" });
  const take = () => sluice.take("k", "1000/s");
  await eventually(async () => (await take()).allowed);
  child.kill("SIGSTOP");
  await eventually(async () => (await take()).degraded);
  assert.equal((await take()).outage?.code, "UNSENT");
  child.kill("SIGCONT");
  await eventually(async () => (await take()).allowed);
});

test("users and TLS", async (t) => {
  const folder = mkdtempSync(`${tmpdir()}/sluice-`);
  t.after(() => rmSync(folder, { recursive: true }));
  const [cert, key, users] = [`${folder}/cert.pem`, `${folder}/key.pem`, `${folder}/users.yaml`];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", [...request.split(" "), ...names, "-out", cert, "-keyout", key], { stdio: "pipe" });
  writeFileSync(users, "users: {web: {role: decide, password: secret}}");
  const { port } = await startServer(t, "--tls-cert", cert, "--tls-key", key, "--users-file", users);
  const good = { username: "web", password: "secret", tls: { ca: readFileSync(cert) } };
  const take = (options: Partial<ClientOptions>) => open(t, port, { ...good, ...options }).take("k", "9/d");
  assert.equal((await take({})).source, "server");
  await assert.rejects(take({ password: "wrong" }), /invalid username-password/);
  await assert.rejects(take({ tls: {} }), /self-signed certificate/);
});
