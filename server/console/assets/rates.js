// Charts decisions per second, from the running totals of all nodes.

import { byID, drawing, figure, fill, html, shape, update } from "./dom.js";
import { bytes, count, short, sum } from "./format.js";

/** @typedef {{at: number, allowed: number, denied: number}} Rate */

const spanMillis = 60_000;
/** @type {NodeTraffic[]} */
let previous = [];
/** @type {Rate[]} */
let rates = [];

/**
 * @param {Status} status
 * @param {string | undefined} node
 */
export function showRates(status, node) {
  record(status.traffic);
  const heard = status.traffic.filter(({ up }) => up).length;
  byID("whose").textContent = !status.cluster ? "This node"
    : heard === status.traffic.length ? "The whole cluster" : `The ${heard} of ${status.traffic.length} nodes that node ${node} hears from`;
  showFigures(status, rates.at(-1));

  const top = roundUp(Math.max(...rates.flatMap((rate) => [rate.allowed, rate.denied]), 10));
  fill(byID("rate-scale"), [top, top / 2, 0].map((mark) => html("span", short(mark))));
  fill(byID("rate-plot"), drawing("Allowed and denied decisions a second, over the last minute",
    shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    rates.length > 1 && [series("allowed", top), series("denied", top)]));
}

/** @param {Status} status */
export function forgetRates(status) {
  previous = [];
  rates = [];
  showFigures(status, undefined);
}

/**
 * @param {Status} status
 * @param {Rate | undefined} now
 */
function showFigures({ traffic, cluster, memory_used: used, memory_limit: limit }, now) {
  update(byID("figures"),
    figure("Allowed a second", now ? count(now.allowed) : "–", ".allowed"),
    figure("Denied a second", now ? count(now.denied) : "–", ".denied"),
    figure("Allowed since start", count(sum(traffic.map(({ allowed }) => allowed)))),
    figure("Denied since start", count(sum(traffic.map(({ denied }) => denied)))),
    figure(`${cluster ? "This node's key memory" : "Key memory"}, of ${bytes(limit)}`, bytes(used)));
}

/**
 * Each node's rate goes by its own clock. One that has restarted, or has not been heard again, adds nothing.
 * @param {NodeTraffic[]} traffic
 */
function record(traffic) {
  const steps = traffic.flatMap((now) => {
    const before = previous.find(({ node }) => node === now.node);
    return before && before.at_ms < now.at_ms && before.allowed <= now.allowed && before.denied <= now.denied ? [{ before, now }] : [];
  });
  /** @param {Outcome} outcome */
  const perSecond = (outcome) => sum(steps.map(({ before, now }) => ((now[outcome] - before[outcome]) * 1000) / (now.at_ms - before.at_ms)));
  const at = performance.now();
  rates = steps.length === 0 ? [] : [...rates.filter((rate) => at - rate.at <= spanMillis), { at, allowed: perSecond("allowed"), denied: perSecond("denied") }];
  previous = traffic.filter(({ up }) => up);
}

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => power * factor >= value) ?? 10);
}

/**
 * @param {Outcome} outcome
 * @param {number} top
 */
function series(outcome, top) {
  /** @param {Rate} rate */
  const x = (rate) => 100 - (100 * (rates[rates.length - 1].at - rate.at)) / spanMillis;
  const points = rates.map((rate) => `${x(rate)},${100 - (100 * rate[outcome]) / top}`).join(" ");
  return shape("g", { class: outcome },
    shape("polygon", { class: "area", points: `${x(rates[0])},100 ${points} 100,100` }),
    shape("polyline", { class: "curve", points }));
}
