// Reads the rate out of a rule, for the headers and the local limit. Only the server judges a rule.

export interface Rate {
  quota: number;
  periodMs: number;
  capacity: number;
  periodVaries: boolean;
}

const day = 86_400_000;
/** The first entry that a unit starts with gives its milliseconds. Calendar units are taken at their longest. */
const units = Object.entries({
  ...{ ms: 1, mil: 1, mo: 31 * day, s: 1000, m: 60_000, h: 3_600_000 },
  ...{ d: day, w: 7 * day, q: 92 * day, y: 366 * day },
});
const amountPattern = String.raw`(\d[\d,_]*(?:\.\d+)?|\.\d+)(?:\s*([km])(?![a-qs-z]))?`;
const ratePattern = new RegExp(String.raw`${amountPattern}[a-z\s]*?(?:/|per|[rq]p)([^,]+)`);
const burstPattern = new RegExp(String.raw`burst\s*=\s*${amountPattern}`);

/** Scaling by an exponent in the text keeps 1.1k a whole number. */
function readAmount([, digits = "", suffix]: RegExpExecArray): number {
  return Number(`${digits.replace(/[,_]/g, "")}e${suffix === "k" ? 3 : suffix === "m" ? 6 : 0}`);
}

export function readRate(rule: string): Rate | undefined {
  const text = rule.slice(0, 256).toLowerCase();
  const rate = ratePattern.exec(text);
  const period = rate?.[3] ?? "";
  let periodMs = 0;
  for (const [, count = "1", unit = ""] of period.matchAll(/(\d*\.?\d+)?\s*([a-z]+)/g)) {
    periodMs += Math.round(Number(count) * (units.find(([name]) => unit.startsWith(name))?.[1] ?? 0));
  }
  if (!rate || periodMs < 1) return undefined;
  const [quota, burst] = [readAmount(rate), burstPattern.exec(text)];
  // A fraction is a whole quota in a longer period: 0.5/s is 1/2s.
  let scale = 1;
  while (scale < 1000 && Math.abs(quota * scale - Math.round(quota * scale)) > 1e-9) scale++;
  return {
    quota: Math.round(quota * scale),
    periodMs: periodMs * scale,
    capacity: burst ? readAmount(burst) : quota < 1 ? Math.ceil(quota) : Math.floor(quota),
    periodVaries: /mo|q|ye|yr/.test(period),
  };
}
