// Lists the busiest and the most denied keys.

import { newestCall, poll } from "./api.js";
import { byID } from "./dom.js";
import { count } from "./format.js";
import { startList } from "./list.js";

const note = "Last minute, approximate";

export function startTop() {
  const showBusiest = startList(byID("busiest"));
  const showDenied = startList(byID("most-denied"));
  /** @param {TopLists} lists */
  function show({ busiest, denied }) {
    showBusiest(rowsOf(busiest), "No decisions in the last minute.", note);
    showDenied(rowsOf(denied), "Nothing was denied in the last minute.", note);
  }
  const getTop = newestCall("top", { alert: byID("top-error"), panel: byID("top"), show });
  poll(() => byID("busiest").checkVisibility() && getTop());
}

/** @param {TopEntry[]} entries */
function rowsOf(entries) {
  return entries.map(({ count: calls, cut, ...target }) => ({ target, cut, value: count(calls), share: calls / entries[0].count }));
}
