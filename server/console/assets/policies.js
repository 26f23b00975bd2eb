// Lists the policies, and what is wrong with their file.

import { byID, heading, html, keyName, table, tag, update } from "./dom.js";
import { count } from "./format.js";

/**
 * @param {Status} status
 * @param {string | undefined} node
 */
export function showPolicies({ policies: file, envoy, cluster }, node) {
  const shown = file.shown ?? [];
  update(byID("policies"),
    heading("Policies", file.digest && `${node ? `Node ${node}'s` : "This node's"} file (${file.digest}), and ${node ? "the whole cluster's" : "its"} counts since start`),
    file.problem && html("p.alert", html("b", "The file was refused, so the last good policies still apply. "), html("code", file.problem)),
    disagreement(cluster?.nodes ?? []),
    shown.length === 0
      ? html("p.empty", "There are none. Name a file of them with --policies.")
      : table(["Name", "Limits", "Plans", "Overrides", "On failure", "Allowed", "Denied"], shown.map(row)),
    more(file.count - shown.length),
    envoy && html("p.note", `Envoy's limits come from files of their own (${envoy.digest}).`),
    envoy?.problem && html("p.alert", html("b", "An Envoy file was refused, so the last good limits still apply. "), html("code", envoy.problem)));
}

/** @param {ClusterNode[]} nodes */
function disagreement(nodes) {
  const holders = Map.groupBy(nodes.filter((node) => node.up), (node) => node.policies || "no file");
  const groups = [...holders].map(([digest, group]) => `${group.map((node) => node.name).join(", ")}: ${digest}`);
  return holders.size > 1 && html("p.alert", html("b", "The nodes hold different files. "), html("code", groups.join("; ")));
}

/** @type {(left: number) => Child} */
const more = (left) => left > 0 && html("p.note", `and ${count(left)} more`);
/** @type {(limits: {rule: string}[]) => Child} */
const rules = (limits) => (limits.length === 0 ? html("code", "unlimited") : limits.map(({ rule }) => html("code", rule)));

/** @param {Policy} policy */
function row(policy) {
  const overrides = policy.overrides ?? [];
  const plans = policy.plans ?? [];
  return [
    html("p.row", html("b", policy.name), policy.shadow && tag("shadow"), policy.global && tag("global", ".allowed")),
    policy.limits.length === 0 ? rules([]) : policy.limits.map((limit) => html("p.row", limit.name && html("span.note", limit.name), rules([limit]))),
    [plans.length > 0 && html("p.row", plans.map((plan) => tag(plan))), more(policy.plan_count - plans.length)],
    [...overrides.map((o) => html("p.row", keyName(o.subject), "→", rules(o.limits))), more(policy.override_count - overrides.length)],
    policy.fail_closed ? "deny" : "allow",
    count(policy.allowed),
    policy.shadow ? `${count(policy.shadow_denied)} would be` : count(policy.denied),
  ];
}
