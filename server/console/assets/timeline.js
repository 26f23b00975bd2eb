// Draws lanes of requests over time.

import { drawing, figure, html, shape } from "./dom.js";
import { count, duration } from "./format.js";
import { lane, legend, swatch } from "./scene.js";

/**
 * @param {Timeline} timeline
 * @param {{texts: Record<string, LaneText>, hint: string, clock?: number, footnoteOf: (lane: Lane) => Child}} options texts are by the lanes' names
 */
export function drawTimeline(timeline, { texts, hint, clock = 0, footnoteOf }) {
  const edges = Array.from({ length: timeline.length / timeline.period + 1 }, (_, i) => i * timeline.period);
  return [
    legend(swatch("allowed", "▀ allowed"), swatch("denied", "▄ denied"), "Grey: what remains on the server", "Dotted: a window's edge",
      timeline.cost > 1 && `Each request costs ${count(timeline.cost)}`, hint),
    ...timeline.lanes.map((played) => lane({
      ...texts[played.name],
      code: played.rule,
      requests: played.decisions,
      picture: picture(timeline, played, edges, clock),
      extra: figure(`Most in any ${duration(timeline.period)}`, count(played.peak), ".wide"),
      footnote: footnoteOf(played),
    })),
    html("div.lane.ruler", html("div.axis", edges.map((at) => html("span", at === 0 ? "0" : duration(at))))),
  ];
}

/**
 * @param {Timeline} timeline
 * @param {Lane} lane
 * @param {number[]} edges
 * @param {number} clock
 */
function picture({ length }, { name, decisions, levels, capacity, outage }, edges, clock) {
  /** @type {(at: number) => number} */
  const x = (at) => (100 * at) / length;
  /** @type {(classes: string, strokes: string[]) => Child} */
  const path = (classes, strokes) => shape("path", { class: classes, d: strokes.join("") });
  /** @type {(at: number) => string} */
  const upright = (at) => `M${x(at)} 0V100`;
  const level = levels.map(([at, remaining]) => `${x(at)},${100 - (92 * remaining) / Math.max(capacity, 1)}`);
  return drawing(`The requests under ${name}`,
    shape("polygon", { class: "level", points: `0,100 ${level.join(" ")} 100,100` }),
    outage && shape("rect", { class: "outage", x: x(outage.from), width: x(outage.to - outage.from), height: 100 }),
    path("edge", edges.slice(1, -1).map(upright)),
    clock > 0 && path("clock", [upright(clock)]),
    path("waits allowed", decisions.filter((d) => d.allowed && d.wait > 0).map((d) => `M${x(d.at)} 51L${x(d.at + d.wait)} 34`)),
    path("marks allowed", decisions.filter((d) => d.allowed).map((d) => `M${x(d.at + d.wait)} 16V${d.wait > 0 ? 34 : 49}`)),
    path("marks denied", decisions.filter((d) => !d.allowed).map((d) => `M${x(d.at)} 53V84`)));
}
