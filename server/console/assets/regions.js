// Lists the links to the other regions.

import { upOrDown } from "./cluster.js";
import { byID, heading, html, table, tag, update } from "./dom.js";
import { count, duration } from "./format.js";

/**
 * @param {RegionLink[] | undefined} links
 * @param {string | undefined} node
 * @param {boolean} isFresh
 */
export function showRegions(links, node, isFresh) {
  if (!links) return update(byID("regions"));
  return update(byID("regions"),
    heading("Regions", `Usage that ${node ? `node ${node}` : "this node"} sends to the others`),
    table(["Region", "Link", "Lag", "Backlog", "Sent"], links.map((link) => [
      html("b", link.region),
      html("p.row", upOrDown(link.up, isFresh),
        link.unshared > 0 && tag(`limits differ: ${count(link.unshared)} not shared`, ".denied")),
      duration(Math.round(link.lag_ns / 1e6)),
      link.resyncing ? "all keys" : count(link.backlog),
      count(link.sent),
    ])));
}
