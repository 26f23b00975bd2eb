// Lists who is blocked. The node looks through some of its keys on each call, so one pass over many keys takes several.

import { newestCall, poll } from "./api.js";
import { byID } from "./dom.js";
import { blockLength, count } from "./format.js";
import { startList } from "./list.js";

const mostShown = 500;

/** @typedef {Map<string, {target: Target, until: number}>} Blocks */

/** @type {(target: Target) => string} */
const idOf = ({ key, policy, db }) => JSON.stringify([key, policy ?? "", db ?? 0]);

export function startBlocked() {
  const showRows = startList(byID("blocked"));
  /** @type {Blocks} */
  let lastPass = new Map();
  /** @type {Blocks} */
  let thisPass = new Map();
  /** @type {BlockedPage["cursors"]} */
  let cursors = {};

  /** @param {BlockedPage} page */
  function show(page) {
    const now = performance.now();
    for (const { blocked_ms: left, ...target } of page.entries) thisPass.set(idOf(target), { target, until: left < 0 ? Infinity : now + left });
    cursors = thisPass.size > mostShown ? {} : page.cursors;
    const searching = Object.keys(cursors).length > 0;
    if (!searching) [lastPass, thisPass] = [thisPass, new Map()];

    const blocks = [...new Map([...lastPass, ...thisPass])].filter(([, { until }]) => until > now).toSorted(([a], [b]) => a.localeCompare(b));
    const rows = blocks.slice(0, mostShown).map(([, { target, until }]) => ({ target, value: blockLength(until === Infinity ? -1 : until - now) }));
    const total = blocks.length > mostShown ? `More than ${count(mostShown)}` : `${count(blocks.length)} ${searching ? "so far, searching" : "now"}`;
    showRows(rows, searching ? "None has been found yet." : "No one is blocked.", total);
  }
  const getPage = newestCall("blocked", { alert: byID("blocked-error"), panel: byID("blocked"), show: /** @type {(page: BlockedPage, body: object) => void} */ (show) });
  poll(() => byID("blocked").checkVisibility() && getPage({ cursors }));
}
