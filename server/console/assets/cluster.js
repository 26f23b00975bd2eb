// Lists a cluster's nodes, and each shard's leader.

import { byID, heading, html, table, tag, update } from "./dom.js";
import { count, sum } from "./format.js";

/**
 * @param {Cluster | undefined} cluster
 * @param {boolean} isFresh is false once the node that has told of the cluster does not answer
 */
export function showCluster(cluster, isFresh) {
  if (!cluster) return update(byID("cluster"));
  const shards = cluster.shards ?? [];
  const leaderless = shards.filter((shard) => !shard.leader);
  const moving = shards.filter((shard) => shard.moving);
  return update(byID("cluster"),
    heading("Cluster", `Replies wait for ${cluster.ack_leader ? "the leader only" : "a majority"}`),
    leaderless.length > 0 && html("p.alert", `Shards without a leader, which cannot decide: ${numbers(leaderless)}`),
    table(["Node", "State", "Address", "Leads shards", "Keys", "Log lag"], (cluster.nodes ?? []).map((node) => row(node, shards, isFresh))),
    moving.length > 0 && html("p.note", `Shards whose replicas are moving: ${numbers(moving)}`));
}

/**
 * Words shards as runs, such as "0–5, 9".
 * @param {Shard[]} shards
 */
function numbers(shards) {
  const all = new Set(shards.map((shard) => shard.number));
  const ends = [...all].filter((number) => !all.has(number + 1));
  return [...all].filter((number) => !all.has(number - 1)).map((start, i) => (start === ends[i] ? start : `${start}–${ends[i]}`)).join(", ");
}

/** @type {(up: boolean, isFresh: boolean) => HTMLElement} */
export const upOrDown = (up, isFresh) => (!isFresh ? tag("unknown") : up ? tag("up", ".allowed") : tag("down", ".denied"));

/**
 * @param {ClusterNode} node
 * @param {Shard[]} shards
 * @param {boolean} isFresh
 */
function row(node, shards, isFresh) {
  const led = shards.filter((shard) => shard.leader === node.id);
  const lags = shards.flatMap((shard) => shard.replicas ?? []).filter((replica) => replica.node === node.id).map((replica) => replica.lag);
  return [
    html("p.row", html("b", node.name), node.self && tag("this node")),
    html("p.row", node.self && !isFresh ? tag("not answering", ".denied") : upOrDown(node.up, isFresh), node.leaving && tag("leaving")),
    html("code", node.address),
    numbers(led) || "none",
    count(sum(led.map((shard) => shard.keys))),
    node.up ? count(Math.max(0, ...lags)) : "–",
  ];
}
