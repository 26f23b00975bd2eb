// A list of keys to choose from. It holds still, and says so, while one of its rows is pointed at or has the focus.

import { fill, find, html, tag, targetName } from "./dom.js";
import { lookUp } from "./inspector.js";

/** @typedef {{target: Target, value: string, share?: number, cut?: boolean}} Row */

/**
 * Returns the function that shows new rows in a card.
 * @param {HTMLElement} card
 * @returns {(rows: Row[], ifEmpty: string, note: string) => void}
 */
export function startList(card) {
  const list = find(card, "ol", HTMLElement);
  const state = find(card, "header .note", HTMLElement);
  /** @type {{rows: Row[], ifEmpty: string, note: string}} */
  let latest = { rows: [], ifEmpty: "", note: "" };
  let shown = "";

  function draw() {
    if (list.querySelector("button") && list.matches(":hover, :focus-within")) {
      if (!state.querySelector(".tag")) fill(state, tag("Paused while you choose"));
      return;
    }
    state.textContent = latest.note;
    // Rows that look the same may stand for other keys, so their elements cannot be compared.
    const wanted = JSON.stringify(latest);
    if (wanted !== shown) fill(list, latest.rows.length === 0 ? html("li.empty", latest.ifEmpty) : latest.rows.map(row));
    shown = wanted;
  }
  // The next row has neither the pointer nor the focus until these events are over.
  for (const type of ["pointerenter", "pointerleave", "focusin", "focusout"]) list.addEventListener(type, () => setTimeout(draw));
  return (rows, ifEmpty, note) => {
    latest = { rows, ifEmpty, note };
    draw();
  };
}

/** @param {Row} entry */
function row({ target, value, share = 0, cut = false }) {
  const button = html("button", targetName(target), cut && tag("cut short"), html("span.count", value));
  button.style.setProperty("--share", `${100 * share}%`);
  button.title = target.key;
  // The start of a long key would name another key.
  button.toggleAttribute("disabled", cut);
  button.addEventListener("click", () => lookUp(target));
  return html("li", button);
}
