// Checks a call's arguments and turns them into words, so that a mistake shows in an outage too.

import type { Costs, Words } from "./results.js";

const maxAmount = 1e15;

export function text(name: string, value: string): string {
  if (typeof value !== "string") throw new TypeError(`${name} must be a string, not ${typeof value}`);
  return value;
}

export function amount(name: string, value: number): string {
  if (!Number.isInteger(value) || value < 0 || value > maxAmount) {
    throw new RangeError(`${name} must be a whole number from 0 to 10^15, not ${value}`);
  }
  return String(value);
}

/** Refuses options that a call would ignore. In plain JavaScript, a misplaced cost would otherwise go uncharged. */
export function checkOptions(options: object, known: readonly string[]): void {
  if (typeof options !== "object") throw new TypeError(`options must be an object, not ${typeof options}`);
  for (const name in options) {
    if (!known.includes(name)) throw new TypeError(`unknown option "${name}"; this call has ${known.join(", ")}`);
  }
}

interface Details {
  cost?: number | undefined;
  costs?: Costs | undefined;
  ttlMs?: number | undefined;
  id?: string | undefined;
}

/** Appends a call's options to its words. */
export function withOptions(words: Words, { cost = 1, costs, ttlMs, id }: Details): Words {
  if (cost !== 1) words.push("COST", amount("cost", cost));
  if (costs) {
    for (const [unit, value] of Object.entries(costs)) words.push("UNIT", unit, amount(`the cost in ${unit}`, value));
  }
  if (ttlMs !== undefined) words.push("TTL", amount("ttlMs", Math.ceil(ttlMs)));
  if (id) words.push("ID", text("id", id));
  return words;
}
