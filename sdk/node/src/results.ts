// What calls return, and how it is read from the server's replies. In a time, Infinity means never.

import type { UnavailableError } from "./errors.js";

export type Reply = number | string | null | Reply[];
export type Words = [command: string, ...rest: string[]];

/** Who decided: the server, its denial of a moment ago, or a failure mode. */
export type Source = "server" | "memory" | "local" | "open" | "closed";

/** Amounts by unit, such as `{ tokens: 2000 }`. */
export type Costs = Record<string, number>;

/** Someone under a policy: an API key, its organisation, or a model. */
export interface Subject {
  key: string;
  policy: string;
}

interface Answer {
  allowed: boolean;
  /** The time until a denied call would pass. Under a leaky rule, an allowed one should wait so long to act. */
  waitMs: number;
  source: Source;
  /** Whether a failure mode decided in the server's place. */
  degraded: boolean;
  /** Why the server did not decide. */
  outage?: UnavailableError;
}

export interface Decision extends Answer {
  /** The capacity. It and `remaining` are -1 if nothing was counted. */
  limit: number;
  remaining: number;
  /** The time until the limit is fully restored. */
  resetMs: number;
  /** The limit that binds: its name under a policy, or its key after `takeAll`. */
  name?: string;
  /** Each limit's own decision, if the server has decided under a policy. */
  limits?: (Decision & { name: string })[];
}

export interface Reservation extends Answer {
  /** What `settle` needs. A ticket from an outage can be settled only by the client that issued it. */
  ticket?: string;
  deniedBy?: Subject & { name: string };
  /** The actual costs, for the work of a `reservation` to fill in. A unit that is left out keeps its estimate. */
  costs: Costs;
}

export interface LimitUsage {
  name: string;
  rule: string;
  unit: string;
  limit: number;
  used: number;
  remaining: number;
  credits: number;
  resetMs: number;
}

export interface Usage {
  plan: string;
  /** The assigned plan, if it has left the server's file. */
  missingPlan?: string;
  blockedMs: number;
  limits: Record<string, LimitUsage>;
}

export interface Assignment {
  key: string;
  plan?: string;
  planMissing: boolean;
  limits: Record<string, string>;
  anchor?: Date;
  ttlMs?: number;
}

const duration = (ms: number): number => (ms < 0 ? Infinity : ms);

export const items = (reply: Reply | undefined): Reply[] => (reply ?? []) as Reply[];

/** Reads a reply of names and values in turn. */
export function byName<Value extends Reply>(reply: Reply | undefined): Map<string, Value> {
  const flat = items(reply);
  const map = new Map<string, Value>();
  for (let i = 0; i < flat.length; i += 2) map.set(flat[i] as string, flat[i + 1] as Value);
  return map;
}

/** A reply that is a map. A field that it lacks is read as empty. */
export function fields(reply: Reply) {
  const map = byName(reply);
  return {
    text: (name: string) => (map.get(name) ?? "") as string,
    number: (name: string) => (map.get(name) ?? 0) as number,
    items: (name: string) => items(map.get(name)),
    texts: (name: string) => byName<string>(map.get(name)),
  };
}

export function readDecision(reply: Reply | undefined): Decision {
  const numbers = reply as [number, number, number, number, number];
  return {
    allowed: numbers[0] === 1,
    limit: numbers[1],
    remaining: numbers[2],
    waitMs: duration(numbers[3]),
    resetMs: duration(numbers[4]),
    source: "server",
    degraded: false,
  };
}

export function readReservation(reply: Reply): Reservation {
  const [allowed, ticket, wait, denier] = reply as [number, string | null, number, [string, string, string] | null];
  return {
    allowed: allowed === 1,
    ticket: ticket ?? undefined,
    waitMs: duration(wait),
    deniedBy: denier ? { key: denier[0], policy: denier[1], name: denier[2] } : undefined,
    source: "server",
    degraded: false,
    costs: {},
  };
}

function readLimitUsage(reply: Reply): LimitUsage {
  const { text, number } = fields(reply);
  return {
    name: text("name"),
    rule: text("rule"),
    unit: text("unit"),
    limit: number("limit"),
    used: number("used"),
    remaining: number("remaining"),
    credits: number("credits"),
    resetMs: duration(number("reset_ms")),
  };
}

export function readUsage(reply: Reply): Usage {
  const usage = fields(reply);
  const limits = usage.items("limits").map(readLimitUsage);
  return {
    plan: usage.text("plan"),
    missingPlan: usage.text("missing_plan") || undefined,
    blockedMs: duration(usage.number("blocked_ms")),
    limits: Object.fromEntries(limits.map((limit) => [limit.name, limit])),
  };
}

export function readAssignment(reply: Reply): Assignment {
  const { text, number, texts } = fields(reply);
  return {
    key: text("key"),
    plan: text("plan") || undefined,
    planMissing: number("plan_missing") === 1,
    limits: Object.fromEntries(texts("limits")),
    anchor: text("anchor") ? new Date(text("anchor")) : undefined,
    ttlMs: number("ttl_ms") > 0 ? number("ttl_ms") : undefined,
  };
}

/** Returns the denial with the longest wait, or else the decision with the least remaining. */
export function binding(decisions: readonly Decision[]): Decision {
  return decisions.reduce((most, next) => {
    if (next.allowed !== most.allowed) return most.allowed ? next : most;
    return (next.allowed ? next.remaining < most.remaining : next.waitMs > most.waitMs) ? next : most;
  });
}
