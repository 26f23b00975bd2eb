// Serves Express or Fastify for the tests in the folder above, which send each request's limits in X-Setup.

import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import express from "express";
import fastify from "fastify";
import { byApiKey, type ClientOptions, type LimitOptions, Sluice } from "sluice-client";
import * as forExpress from "sluice-client/express";
import * as forFastify from "sluice-client/fastify";

type Setup = ClientOptions &
  Omit<LimitOptions, "tiers"> & { tiers?: { name: string; rule: string; header?: string }[] };

const framework = process.argv[2] ?? "";

async function build(setup: Setup): Promise<RequestListener> {
  const { addresses, timeoutMs, onFailure, policy, costs, trustedProxies } = setup;
  const sluice = new Sluice({ addresses, timeoutMs, onFailure });
  const tiers = setup.tiers?.map(({ name, rule, header }) => ({
    name,
    rule,
    key: header ? byApiKey(header) : undefined,
  }));
  const limits = { tiers, policy, costs, trustedProxies };
  const burst = async () => {
    const decisions = await Promise.all(Array.from({ length: 5000 }, () => sluice.take(framework, "100/365d")));
    return { allowed: decisions.filter((d) => d.allowed).length, degraded: decisions.filter((d) => d.degraded).length };
  };
  if (framework === "express") {
    return express()
      .use(forExpress.rateLimit(sluice, limits))
      .get("/burst", async (_, response) => void response.json(await burst()))
      .use((_, response) => void response.send("hello"));
  }
  const app = fastify().addHook("onRequest", forFastify.rateLimit(sluice, limits));
  await app
    .get("/burst", burst)
    .all("/*", async () => "hello")
    .ready();
  return app.routing;
}

const applications = new Map<string, Promise<RequestListener>>();
const server = createServer(async (request, response) => {
  const setup = String(request.headers["x-setup"]);
  const application = applications.get(setup) ?? build(JSON.parse(setup));
  applications.set(setup, application);
  (await application)(request, response);
});
server.listen(0, "127.0.0.1", () => console.log(`serving 127.0.0.1:${(server.address() as AddressInfo).port}`));
