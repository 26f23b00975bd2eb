// Ties a workbench view's form to the simulation that it shows.

import { newestCall } from "./api.js";
import { figure, fill, find, html } from "./dom.js";
import { count } from "./format.js";

/**
 * Plays the scene now and after each edit.
 * @template Result
 * @template {object} Setup
 * @param {HTMLElement} view
 * @param {() => Setup} setup reads the form's fields
 * @param {(result: Result, setup: Setup) => Child} draw
 */
export function startScene(view, setup, draw) {
  const form = find(view, "form", HTMLElement);
  const panel = find(view, ".scene", HTMLElement);
  /** @type {(result: Result, setup: Setup) => void} */
  const show = (result, body) => {
    fill(panel, draw(result, body));
  };
  const simulate = newestCall(`workbench/${view.dataset.view}`, { alert: find(view, ".alert", HTMLElement), panel, show });
  const play = () => simulate(setup());
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", play);
  play();
  return play;
}

/**
 * Returns one row of a scene: what it is, its picture, and how its requests fared.
 * @param {LaneText & {picture: Child, requests: {allowed: boolean}[], extra: Child, footnote?: Child}} parts
 */
export function lane({ title, code, about, picture, requests, extra, footnote }) {
  const allowed = requests.filter((request) => request.allowed).length;
  return html("div.lane",
    html("div", html("div.row", html("h3", title), html("code.note", code)), html("p.note", about), footnote),
    picture,
    html("dl.figures.small", figure("Allowed", count(allowed), ".allowed"), figure("Denied", count(requests.length - allowed), ".denied"), extra));
}

/** @type {(...entries: Child[]) => HTMLElement} */
export const legend = (...entries) => html("p.row.note.legend", entries.filter(Boolean).map((entry) => html("span", entry)));
/** @type {(outcome: Outcome, text: string) => HTMLElement} */
export const swatch = (outcome, text) => html(`span.toned.${outcome}`, text);
