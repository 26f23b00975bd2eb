// The JSON of the calls under /console/, for the JSDoc comments in assets.

/** What an element can be filled with. Whatever is false is left out. */
type Child = Node | string | false | 0 | null | undefined | Child[];

type Outcome = "allowed" | "denied";

interface Status {
  version: string;
  user: string;
  may_change: boolean;
  traffic: NodeTraffic[];
  memory_used: number;
  memory_limit: number;
  policies: FileStatus & { count: number; shown?: Policy[] };
  envoy?: FileStatus;
  cluster?: Cluster;
  regions?: RegionLink[];
}

interface NodeTraffic { node: string; up: boolean; at_ms: number; allowed: number; denied: number }
interface FileStatus { digest?: string; problem?: string }
interface RegionLink { region: string; up: boolean; unshared: number; lag_ns: number; resyncing: boolean; backlog: number; sent: number }

interface Policy {
  name: string;
  limits: { name?: string; rule: string }[];
  plans?: string[];
  plan_count: number;
  override_count: number;
  overrides?: { subject: string; limits: { rule: string }[] }[];
  shadow: boolean;
  fail_closed: boolean;
  global: boolean;
  allowed: number;
  denied: number;
  shadow_denied: number;
}

interface Cluster { ack_leader: boolean; nodes: ClusterNode[] | null; shards: Shard[] | null }
interface ClusterNode { id: string; name: string; address: string; self: boolean; up: boolean; leaving: boolean; policies: string }
interface Shard { number: number; leader: string; keys: number; moving: boolean; replicas: { node: string; lag: number }[] | null }

/** A key, or with a policy one of its subjects. */
interface Target { key: string; policy?: string; db?: number }
interface TopEntry extends Target { count: number; cut?: boolean }
interface TopLists { busiest: TopEntry[]; denied: TopEntry[] }
interface BlockedEntry extends Target { blocked_ms: number }
interface BlockedPage { entries: BlockedEntry[]; cursors: Record<string, string> }

interface KeyState {
  type: string;
  blocked_ms: number;
  ttl_ms?: number;
  limiter?: { algorithm: string; used: number; charged_ms_ago: number; reset_ms: number };
  holders?: { count: number; shown: { name: string; ttl_ms: number }[] };
  peek?: Peek;
  subject?: Subject;
}

interface Peek { allowed: boolean; limit: number; remaining: number; wait_ms: number; reset_ms: number }
interface LimitUsage { name: string; rule: string; unit: string; limit: number; used: number; credits: number }
interface Assignment { plan?: string; limits?: Record<string, string>; anchor?: string; ttl_ms: number }

interface Subject {
  usage: { plan: string; missing_plan?: string; limits: LimitUsage[] };
  peeks: Record<string, Peek>;
  assignment?: Assignment;
  plans: string[];
  shadow: boolean;
  global: boolean;
}

/** What has come of a change, or what must be asked before it is made. */
interface Receipt { outcome?: string; question?: string; futile?: boolean }

interface Decision { at: number; allowed: boolean; remaining: number; wait: number }
interface Lane { name: string; rule: string; capacity: number; decisions: Decision[]; levels: [number, number][]; peak: number; outage?: { from: number; to: number } }
interface Timeline { period: number; length: number; cost: number; lanes: Lane[] }
interface LaneText { title: string; about: string; code?: string }
interface Attempt { client: number; at: number; saw: number; allowed: boolean }
interface Race { length: number; round_trip: number; rule: string; get_set: Attempt[]; atomic: Attempt[] }
