// Decides on an HTTP request, for the middleware of every framework.

import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { callerIp, firstToken, type Network, parseNetwork } from "./caller.js";
import type { Sluice } from "./client.js";
import { SluiceError } from "./errors.js";
import { type Headers, limitHeaders, seconds } from "./headers.js";
import { checkFailureMode, checkNames, type FailureMode } from "./options.js";
import { type Rate, readRate } from "./rate.js";
import type { Decision } from "./results.js";
import { PriceList } from "./routes.js";

/** What the middleware has worked out about a request. */
export interface Caller {
  /** The caller's IPv4 address, or the /64 of its IPv6 address. */
  ip: string;
  /** The pattern in `costs` that matches, or "other". */
  route: string;
  /** Returns a header by its name in lower case, or "". Repeats are joined by commas. */
  header(name: string): string;
}

/** Says whose quota a request uses. If it returns nothing, the caller's address stands in. */
export type Key<Request = unknown> = (request: Request, caller: Caller) => string | number | null | undefined;

/** One limit, with a quota for each key. Tiers of one name share their quotas, also across services. */
export interface Tier<Request = unknown> {
  name: string;
  rule: string;
  key?: Key<Request> | undefined;
}

/** Give one of `rule`, `tiers` and `policy`. */
export interface LimitOptions<Request = unknown> {
  rule?: string | undefined;
  /** The name of the rule's tier. The default is made from the rule, so that different rules count apart. */
  name?: string | undefined;
  /** Limits that a request must all pass. A denied one spends from none. */
  tiers?: readonly Tier<Request>[] | undefined;
  policy?: string | ((request: Request, caller: Caller) => string) | undefined;
  /** Whose quota a request uses, under `rule` or `policy`. The default is the caller's address. */
  key?: Key<Request> | undefined;
  /** The tokens that a route such as "POST /reports" takes. Others take 1, and one that takes 0 is not limited. */
  costs?: Record<string, number> | undefined;
  /** The only networks whose X-Forwarded-For is believed. */
  trustedProxies?: readonly string[] | undefined;
  onFailure?: FailureMode | undefined;
}

/** Gives each address a quota. */
export const byIp: Key = (_, caller) => caller.ip;

/**
 * Gives each value of a header a quota. Only a hash of it leaves the process.
 * Made-up values get quotas too, so authenticate first or add a tier by address.
 */
export function byApiKey(header: string): Key {
  const name = header.toLowerCase();
  return (_, caller) => {
    const token = firstToken(name, caller.header(name));
    // Node decodes headers as Latin-1, so these are the bytes that were sent.
    return token && digest(Buffer.from(token, "latin1"));
  };
}

const digest = (secret: Buffer | string): string => createHash("sha256").update(secret).digest("hex").slice(0, 32);

/** This bounds what one caller's key costs the server. */
const maxKeySize = 256;

function keyOf<Request>(key: Key<Request> | undefined, request: Request, caller: Caller): string {
  const found = key?.(request, caller) ?? "";
  // A promise or another object would turn into one text, and so one quota, for all callers.
  if (typeof found === "object") throw new TypeError("a key function must return a string, a number or nothing");
  return Buffer.byteLength(String(found)) > maxKeySize ? digest(String(found)) : String(found);
}

interface Verdict {
  headers: Headers;
  refusal?: { status: number; body: { error: string } };
}

function refuse(status: number, error: string, headers: Headers = {}, details = {}): Verdict {
  return { headers: { ...headers, "Cache-Control": "no-store" }, refusal: { status, body: { error, ...details } } };
}

function readTiers<Request>({ rule, name, tiers = [], policy, key }: LimitOptions<Request>): readonly Tier<Request>[] {
  if ([rule, tiers.length, policy].filter(Boolean).length !== 1)
    throw new TypeError("give one of rule, tiers and policy");
  if (tiers.length > 0 && key) throw new TypeError("key is for a rule or a policy; each tier has its own");
  const all = rule ? [{ name: name || rule.replace(/[^\w.]+/g, "-").slice(0, 64), rule, key }] : tiers;
  const names = new Set<string>();
  for (const { name = "" } of all) {
    if (!/^[\w.-]{1,64}$/.test(name) || names.has(name.toLowerCase())) {
      throw new TypeError(`tier "${name}" needs a name of its own, of up to 64 letters, digits and _.-`);
    }
    names.add(name.toLowerCase());
  }
  return all;
}

export class Gate<Request> {
  readonly #sluice: Sluice;
  readonly #options: LimitOptions<Request>;
  readonly #tiers: (Tier<Request> & { rate: Rate | undefined })[];
  readonly #prices: PriceList;
  readonly #proxies: Network[];

  constructor(sluice: Sluice, options: LimitOptions<Request>) {
    if (!sluice?.takeAll) throw new TypeError("the first argument must be a Sluice client");
    checkNames(options, ["rule", "name", "tiers", "policy", "key", "costs", "trustedProxies", "onFailure"]);
    if (options.onFailure) checkFailureMode(options.onFailure);
    this.#sluice = sluice;
    this.#options = options;
    this.#tiers = readTiers(options).map((tier) => ({ ...tier, rate: readRate(tier.rule) }));
    this.#prices = new PriceList(options.costs ?? {});
    this.#proxies = (options.trustedProxies ?? []).map(parseNetwork);
  }

  /** Resolves when the request is refused, or when it is its turn. */
  async admit(request: Request, message: IncomingMessage, target: string): Promise<Verdict> {
    const header = (name: string) => String(message.headers[name.toLowerCase()] ?? "");
    const { route, cost } = this.#prices.find(message.method ?? "GET", target);
    const isPreflight = message.method === "OPTIONS" && header("origin") && header("access-control-request-method");
    if (cost === 0 || isPreflight) return { headers: {} };
    const ip = callerIp(message.socket.remoteAddress ?? "", header("x-forwarded-for"), this.#proxies);
    try {
      return await this.#answer(...(await this.#decide(request, { ip, route, header }, cost)));
    } catch (error) {
      if (!(error instanceof SluiceError)) throw error;
      this.#sluice.logger.error(`cannot limit a request: ${error.message}`);
      return refuse(500, "the rate limiter is misconfigured");
    }
  }

  async #answer({ allowed, source, limit, remaining, waitMs, resetMs }: Decision, headers: Headers): Promise<Verdict> {
    if (allowed) {
      if (waitMs > 0) await sleep(waitMs);
      return { headers };
    }
    if (source === "closed") return refuse(503, "the rate limiter is unavailable", { "Retry-After": seconds(waitMs) });
    const [wait_ms, reset_ms] = [waitMs, resetMs].map((ms) => (ms === Infinity ? -1 : ms));
    return refuse(429, "too many requests", headers, { allowed, limit, remaining, wait_ms, reset_ms });
  }

  async #decide(request: Request, caller: Caller, cost: number): Promise<[Decision, Headers]> {
    const { policy, key, onFailure } = this.#options;
    if (policy) {
      const chosen = typeof policy === "string" ? policy : policy(request, caller);
      const subject = keyOf(key, request, caller) || `ip:${caller.ip}`;
      const decision = await this.#sluice.check(subject, chosen, { cost, onFailure });
      const others = (decision.limits ?? []).filter(({ name }) => name !== decision.name);
      others.sort((a, b) => (a.name < b.name ? -1 : 1));
      const name = (others.length > 0 && decision.name) || chosen;
      return [decision, limitHeaders({ ...decision, name }, undefined, others)];
    }
    const keyed = this.#tiers.map((tier) => {
      const found = keyOf(tier.key ?? byIp, request, caller);
      // The slash keeps callers without a key apart from one whose key looks like an address.
      return { tier, key: found ? `${tier.name}:${found}` : `${tier.name}/${caller.ip}` };
    });
    const rules = Object.fromEntries(keyed.map(({ key, tier }) => [key, tier.rule]));
    const decision = await this.#sluice.takeAll(rules, { cost, onFailure });
    const tier = keyed.find(({ key }) => key === decision.name)?.tier;
    return [decision, tier ? limitHeaders({ ...decision, name: tier.name }, tier.rate, []) : {}];
  }
}
