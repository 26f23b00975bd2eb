// The limit that decides in this process while the server cannot.
//
// Each limiter is a plain window. It starts with what the server last said remained, and
// is full again when the server said it would be. What it admits is reported afterwards.

import { createHash, randomUUID } from "node:crypto";
import type { UnavailableError } from "./errors.js";
import { readRate } from "./rate.js";
import type { Decision, Words } from "./results.js";

export const maxKeys = 100_000;
const maxNameSize = 512;
/** The wait of a denial that only the server's return can lift. */
export const retryAfterMs = 1000;
/** How long the server remembers an ID. */
export const idLifetimeMs = 60_000;
/**
 * How long a call with an ID is repeated after an attempt that may have run. This ends before the server forgets the
 * ID, because that attempt ran some time before it failed, and a repeat takes time to arrive.
 */
export const repeatWindowMs = idLifetimeMs - 10_000;

/** A map that keeps at least the maxKeys keys that were set last, and at most twice as many. */
export class Recent<Value> {
  #newer = new Map<string, Value>();
  #older = new Map<string, Value>();

  get isEmpty(): boolean {
    return this.#newer.size === 0;
  }

  get(key: string): Value | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  /** Returns a value only if it is so recent that it need not be set again. */
  getNewer(key: string): Value | undefined {
    return this.#newer.get(key);
  }

  set(key: string, value: Value): void {
    if (this.#newer.size >= maxKeys) [this.#older, this.#newer] = [this.#newer, new Map()];
    this.#newer.set(key, value);
  }
}

/** Names the usage of a key under a rule, or under a policy or one of its limits. */
export function accountOf(scope: string, key: string): string {
  const name = `${scope}\n${key}`;
  return name.length <= maxNameSize ? name : createHash("sha256").update(name).digest("hex");
}

/** What a call asks of one limiter. */
export interface Claim {
  account: string;
  name: string;
  rule: string;
  cost: number;
  /** The call that charges this limiter afterwards. */
  adjustment: (tokens: string, id: string) => Words;
  /** Whether a limiter with nothing left denies even a cost of 0. */
  needsRoom?: boolean;
}

interface Window {
  limit: number;
  remaining: number;
  endsAt: number;
}

interface Debt {
  claim: Claim;
  endsAt: number;
  tokens: number;
  /** A report that the server has not confirmed. It has an ID, so any caller may send it again until that time. */
  report?: { words: Words; until: number } | undefined;
}

export function uncounted(allowed: boolean, outage: UnavailableError): Decision {
  const [waitMs, source] = allowed ? [0, "open" as const] : [retryAfterMs, "closed" as const];
  return { allowed, limit: -1, remaining: -1, waitMs, resetMs: 0, source, degraded: true, outage };
}

export class Fallback {
  readonly debts = new Map<string, Debt>();
  readonly #windows = new Recent<Window>();
  readonly #share: number;

  constructor(share: number) {
    this.#share = share;
  }

  remember(account: string, decision: Decision): void {
    const { limit } = decision;
    const remaining = this.#shareOf(decision.remaining);
    const endsAt = performance.now() + decision.resetMs;
    // This runs for every call, and a window that is changed in place leaves the collector nothing to do.
    const window = this.#windows.getNewer(account);
    if (window) {
      window.limit = limit;
      window.remaining = remaining;
      window.endsAt = endsAt;
    } else {
      this.#windows.set(account, { limit, remaining, endsAt });
    }
  }

  /** Takes all the claims or none, and returns a decision for each. */
  decide(claims: readonly Claim[], spend: boolean, outage: UnavailableError): Decision[] {
    const now = performance.now();
    const parts = claims.map((claim) => {
      const window = this.#open(claim, now);
      return { claim, window, allowed: Math.max(claim.cost, claim.needsRoom ? 1 : 0) <= window.remaining };
    });
    if (spend && parts.every((part) => part.allowed)) {
      for (const { claim, window } of parts) {
        window.remaining -= claim.cost;
        this.#windows.set(claim.account, window);
        // To report a call that may have run would be to send it again without its ID.
        if (claim.cost > 0 && !outage.mayHaveRun) this.#owe(claim, window.endsAt, now);
      }
    }
    return parts.map(({ claim: { name, cost }, window: { limit, remaining, endsAt }, allowed }) => {
      const resetMs = Math.max(1, Math.round(endsAt - now));
      const waitMs = allowed ? 0 : cost <= limit ? resetMs : Infinity;
      const left = Math.max(0, remaining);
      return { allowed, limit, remaining: left, waitMs, resetMs, source: "local", degraded: true, outage, name };
    });
  }

  /** Charges a claim even past its limit, as of an earlier time. A refund only comes off what is yet to be reported. */
  charge(claim: Claim, at: number): void {
    const window = this.#open(claim, at);
    window.remaining = Math.min(window.remaining - claim.cost, this.#shareOf(window.limit));
    this.#windows.set(claim.account, window);
    this.#owe(claim, window.endsAt, at);
  }

  /** Returns the next call that tells the server of a debt, and forgets a debt that is paid or has lapsed. */
  dueReport(account: string): Words | undefined {
    const debt = this.debts.get(account);
    const now = performance.now();
    if (debt?.report && debt.report.until <= now) debt.report = undefined;
    if (!debt || debt.endsAt <= now || !(debt.report || debt.tokens)) {
      this.debts.delete(account);
      return undefined;
    }
    if (!debt.report) {
      debt.report = { words: debt.claim.adjustment(String(debt.tokens), randomUUID()), until: Infinity };
      debt.tokens = 0;
    }
    return debt.report.words;
  }

  /** Keeps a report that may have run from being repeated after the server has forgotten its ID. */
  limitRepeats(account: string, words: Words): void {
    const report = this.debts.get(account)?.report;
    if (report?.words === words) report.until = Math.min(report.until, performance.now() + repeatWindowMs);
  }

  confirm(account: string, report: Words): void {
    const debt = this.debts.get(account);
    if (debt?.report?.words === report) debt.report = undefined;
  }

  #open(claim: Claim, now: number): Window {
    const known = this.#windows.get(claim.account);
    if (known && known.endsAt > now) return known;
    const rate = readRate(claim.rule);
    if (!rate) return { limit: claim.cost, remaining: 0, endsAt: now + retryAfterMs };
    // An override may have given this subject another capacity than the rule's.
    const limit = known?.limit ?? rate.capacity;
    const refillMs = rate.quota > 0 ? (rate.periodMs * rate.capacity) / rate.quota : Infinity;
    return { limit, remaining: this.#shareOf(limit), endsAt: now + refillMs };
  }

  /** Leaves at least one token of an amount that has any. */
  #shareOf(amount: number): number {
    return Math.max(Math.min(amount, 1), Math.round(amount * this.#share));
  }

  #owe(claim: Claim, endsAt: number, now: number): void {
    const debt = this.debts.get(claim.account);
    // What was admitted in an earlier window has been restored, and is not owed.
    if (debt && debt.endsAt > now) {
      debt.tokens = Math.max(0, debt.tokens + claim.cost);
    } else if (claim.cost > 0 && (debt || this.debts.size < maxKeys)) {
      this.debts.set(claim.account, { claim, endsAt, tokens: claim.cost });
    }
  }
}
