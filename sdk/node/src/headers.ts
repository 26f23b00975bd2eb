// Words a decision as X-RateLimit, Retry-After, and the fields of draft-ietf-httpapi-ratelimit-headers-12.

import type { Rate } from "./rate.js";
import type { Decision } from "./results.js";

export type Headers = Record<string, string>;
type Named = Decision & { name: string };

/** The largest integer of a Structured Field. */
const largestInteger = 999_999_999_999_999;

export const seconds = (ms: number): string => String(Math.ceil(ms / 1000));

function item(name: string, parameter: string, amount: number, windowMs = Infinity): string {
  const start = `"${encodeURIComponent(name)}";${parameter}=${Math.min(amount, largestInteger)}`;
  return windowMs === Infinity ? start : `${start};w=${seconds(windowMs)}`;
}

/** Describes the limit that binds, and then the others. A time that never comes is left out. */
export function limitHeaders(decision: Named, rate: Rate | undefined, others: readonly Named[]): Headers {
  const { allowed, name, limit, remaining, waitMs, resetMs } = decision;
  if (limit < 0) return {};
  const state = (part: Named) =>
    item(part.name, "a", part.remaining, allowed || part.allowed ? part.resetMs : part.waitMs);
  // The draft has no window shorter than a second, and rounding one would misstate the rate.
  const hasWindow = rate?.capacity === limit && !rate.periodVaries && rate.periodMs % 1000 === 0;
  const quota = hasWindow ? item(name, "q", rate.quota, rate.periodMs) : item(name, "q", limit);
  const headers: Headers = {
    "X-RateLimit-Limit": String(limit),
    "X-RateLimit-Remaining": String(remaining),
    RateLimit: [decision, ...others].map(state).join(", "),
    "RateLimit-Policy": [quota, ...others.map((other) => item(other.name, "q", other.limit))].join(", "),
  };
  if (resetMs < Infinity) headers["X-RateLimit-Reset"] = seconds(Date.now() + resetMs);
  if (!allowed && waitMs < Infinity) headers["Retry-After"] = seconds(waitMs);
  return headers;
}
