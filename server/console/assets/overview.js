// Keeps the overview up to date.

import { allowChanges } from "./actions.js";
import { newestCall, poll } from "./api.js";
import { startBlocked } from "./blocked.js";
import { showCluster } from "./cluster.js";
import { byID } from "./dom.js";
import { followPolicies, startInspector } from "./inspector.js";
import { showPolicies } from "./policies.js";
import { forgetRates, showRates } from "./rates.js";
import { showRegions } from "./regions.js";
import { startTop } from "./top.js";

/** @type {Status | undefined} */
let latest;
let heardAt = new Date();

export function startOverview() {
  // The lists need every shard's leader. The status is a call of its own, so that it does not wait for them.
  poll(newestCall("status", { alert: byID("status-error"), panel: byID("overview-panels"), show: showStatus, fail: showSilence }));
  startTop();
  startBlocked();
  startInspector();
}

/** @param {Status} status */
function showStatus(status) {
  latest = status;
  heardAt = new Date();
  const node = status.cluster?.nodes?.find(({ self }) => self)?.name;
  byID("identity").textContent = [node && `node ${node}`, `user ${status.user}`, !status.may_change && "read only", `version ${status.version}`]
    .filter(Boolean).join(" · ");
  showRates(status, node);
  showPolicies(status, node);
  showCluster(status.cluster, true);
  showRegions(status.regions, node, true);
  followPolicies(status.policies.digest ?? "");
  allowChanges(status.may_change);
}

/** Takes back all that claims to be so now, since the node that said it may be gone. */
function showSilence() {
  if (!latest) return;
  byID("stale-since").textContent = `What is shown below is from ${heardAt.toLocaleTimeString()}.`;
  forgetRates(latest);
  showCluster(latest.cluster, false);
  showRegions(latest.regions, undefined, false);
}
