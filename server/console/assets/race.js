// A GET-then-SET race beside the atomic command.

import { figure, html, input } from "./dom.js";
import { count } from "./format.js";
import { lane, legend, startScene, swatch } from "./scene.js";

/** @param {HTMLElement} view */
export function startRace(view) {
  startScene(view, () => ({ clients: Number(input(view, "clients").value), limit: Number(input(view, "limit").value) }), draw);
}

/**
 * @param {Race} race
 * @param {{clients: number, limit: number}} setup
 */
function draw(race, { clients, limit }) {
  /** @type {(attempts: Attempt[], text: LaneText) => Child} */
  const side = (attempts, text) => lane({
    ...text,
    requests: attempts,
    picture: html("div.clients", Array.from({ length: clients }, (_, client) =>
      html("div.client", attempts.filter((attempt) => attempt.client === client).map((attempt) => box(attempt, race))))),
    extra: figure("Over the limit", count(Math.max(0, attempts.filter(({ allowed }) => allowed).length - limit)), ".wide"),
  });
  return [
    legend(swatch("allowed", "■ allowed"), swatch("denied", "□ denied"), "A row for each client, a box for each request", "The number is the count that the request saw"),
    side(race.get_set, {
      title: "GET, then SET",
      about: `A client reads the count, and ${race.round_trip} ms later writes it back plus one. Meanwhile others read the same count, so their writes overwrite each other.`,
    }),
    side(race.atomic, {
      title: "RL.TAKE",
      code: race.rule,
      about: "The server reads, decides and writes in one step. No two allowed requests see the same count.",
    }),
  ];
}

/**
 * @param {Attempt} attempt
 * @param {Race} race
 */
function box({ at, saw, allowed }, { length, round_trip: roundTrip }) {
  const element = html(`span.attempt.${allowed ? "allowed" : "denied"}`, String(saw));
  element.style.left = `${(100 * at) / length}%`;
  element.style.width = `${(100 * roundTrip) / length}%`;
  return element;
}
