// The way to the server: one connection, which is replaced when it fails.
//
// Any node of a cluster takes any call, so there is no slot map. The addresses that the
// user gave are never dropped, since behind a load balancer no others are within reach.

import { setTimeout as sleep } from "node:timers/promises";
import { Connection, tickMs } from "./connection.js";
import { ignoreFailure, SluiceError, UnavailableError, unsent } from "./errors.js";
import { parseAddress, type Settings } from "./options.js";
import type { Reply, Words } from "./results.js";

const maxAttempts = 3;
/** A load balancer may pick a node that is down, so calls wait for so many dials of an address. */
const quickDials = 8;
const maxDialPauseMs = 1000;
/** A node whose disk hangs still answers reads. This write's key is gone a millisecond later. */
const probe: Words = ["RL.ADJUST", "sluice:probe", "1000000/ms", "1"];

/** A cluster as one node sees it. A lone node's view is empty. */
interface View {
  nodeId?: string;
  leaderless?: boolean;
  /** The members' IDs by their addresses. */
  members: Map<string, string>;
  /** The address of a node that leads, if this one does not. */
  leader?: string | undefined;
}

async function survey(connection: Connection): Promise<View> {
  const view: View = { members: new Map() };
  try {
    view.leaderless = !String(await connection.send(["CLUSTER", "INFO"])).includes("cluster_state:ok");
  } catch (error) {
    if (String(error).includes("cluster support disabled")) return view;
    throw error;
  }
  const firstSlotField = 8;
  let leads = false;
  for (const line of String(await connection.send(["CLUSTER", "NODES"])).split("\n")) {
    const fields = line.trim().split(" ");
    const [id = "", addresses = "", flags = ""] = fields;
    const [address = ""] = addresses.split("@");
    const hasSlots = fields.length > firstSlotField;
    if (flags.includes("myself")) [view.nodeId, leads] = [id, hasSlots];
    // A member has no address until it has been heard from.
    if (!parseAddress(address)) continue;
    view.members.set(address, id);
    if (hasSlots) view.leader = address;
  }
  if (leads || view.leaderless) view.leader = undefined;
  return view;
}

/** The dialling of all addresses, until one leads to a node that can decide. */
class Search {
  #release = () => {};
  readonly #timer: NodeJS.Timeout;
  /** Calls wait for this. If it has resolved and there is no connection, the breaker is open and they fail at once. */
  readonly released = new Promise<void>((resolve) => {
    this.#release = resolve;
  });

  /** @param hopeful The addresses that are still worth waiting for. */
  constructor(
    readonly hopeful: Set<string>,
    readonly afterSilence: boolean,
    graceMs: number,
  ) {
    let ticks = 0;
    this.#timer = setInterval(() => {
      if (++ticks * tickMs >= graceMs || hopeful.size === 0) this.release();
    }, tickMs);
    if (graceMs === 0) this.release();
  }

  release(): void {
    clearInterval(this.#timer);
    this.#release();
  }
}

export class Link {
  connection: Connection | undefined;
  closed = false;
  readonly #settings: Settings;
  readonly #prepare: (connection: Connection) => Promise<void>;
  #view: View = { members: new Map() };
  #members = new Map<string, string>();
  #triedLeader: string | undefined;
  #error: SluiceError = new UnavailableError("UNSENT", "no connection has opened yet");
  #search: Search | undefined;

  constructor(settings: Settings, prepare: (connection: Connection) => Promise<void>) {
    this.#settings = settings;
    this.#prepare = prepare;
    this.#startSearch(settings.patienceMs);
  }

  /** Makes a call. One that may have run is sent again only if it is repeatable. */
  async call(words: Words, repeatable: boolean): Promise<Reply> {
    // Once an attempt may have run, so may the call, whatever becomes of the later attempts.
    let unanswered: UnavailableError | undefined;
    for (let attempt = 1; ; attempt++) {
      if (!this.connection) await this.#search?.released;
      const { connection } = this;
      if (!connection) throw unanswered ?? unsent(this.#error);
      try {
        return await connection.send(words);
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error;
        const { code } = error;
        if (error.mayHaveRun) unanswered ??= error;
        if (code === "TRYAGAIN" || code === "UNKNOWN") this.#noteLeaderless(connection);
        const safe = code === "UNSENT" || code === "TRYAGAIN" || (repeatable && ["BROKEN", "UNKNOWN"].includes(code));
        if (!safe || attempt === maxAttempts) throw unanswered ?? error;
      }
      await sleep(tickMs);
    }
  }

  /** Learns of changes to the members, and moves to a new leader, which saves each call a hop. */
  async followCluster(): Promise<void> {
    const { connection } = this;
    if (!connection || !this.#view.nodeId) return;
    const view = await survey(connection);
    if (connection === this.connection) this.#learn(view);
    if (view.leaderless) {
      this.#noteLeaderless(connection);
    } else if (view.leader && view.leader !== this.#triedLeader) {
      this.#triedLeader = view.leader;
      this.#offer(...(await this.#connect(view.leader, false)), true);
    }
  }

  close(): void {
    const { connection } = this;
    this.closed = true;
    this.connection = undefined;
    this.#error = new SluiceError("the client is closed");
    this.#endSearch();
    connection?.close();
  }

  #lose(connection: Connection, failure: SluiceError): void {
    if (connection !== this.connection) return;
    this.connection = undefined;
    this.#error = failure;
    const silent = failure instanceof UnavailableError && failure.code === "SILENT";
    // A lone node that is silent has had its time, and there is no other to wait for.
    this.#startSearch(silent && this.#members.size === 0 ? 0 : this.#settings.timeoutMs, silent);
  }

  #noteLeaderless(connection: Connection): void {
    if (connection !== this.connection || !this.#view.nodeId) return;
    this.#view.leaderless = true;
    if (!this.#search) this.#startSearch(0);
  }

  #startSearch(graceMs: number, afterSilence = false): void {
    this.#endSearch();
    const search = new Search(new Set([...this.#settings.addresses, ...this.#members.keys()]), afterSilence, graceMs);
    this.#search = search;
    for (const address of search.hopeful) void this.#keepDialling(search, address);
  }

  #endSearch(): void {
    this.#search?.release();
    this.#search = undefined;
  }

  async #keepDialling(search: Search, address: string): Promise<void> {
    for (let dials = 1, pauseMs = 1; search === this.#search; dials++) {
      try {
        this.#offer(...(await this.#connect(address, search.afterSilence)));
      } catch (error) {
        ignoreFailure(error);
        this.#noteFailedDial(address, error as SluiceError);
      }
      if (dials >= quickDials) {
        search.hopeful.delete(address);
        pauseMs = Math.min(2 * pauseMs, maxDialPauseMs);
      }
      await sleep(pauseMs, undefined, { ref: false });
    }
  }

  #noteFailedDial(address: string, error: SluiceError): void {
    // A mistake, such as a wrong password, must not hide behind another node's outage.
    const hidesMistake = error instanceof UnavailableError && !(this.#error instanceof UnavailableError);
    if (this.#settings.addresses.includes(address) && !hidesMistake && !this.closed) this.#error = error;
  }

  async #connect(address: string, afterSilence: boolean): Promise<[Connection, View]> {
    const { addresses } = this.#settings;
    const connection = new Connection(address, this.#settings, (lost, failure) => this.#lose(lost, failure));
    try {
      await connection.open();
      const view = await survey(connection);
      if (!addresses.includes(address) && (!view.nodeId || view.nodeId !== this.#members.get(address))) {
        throw new UnavailableError("UNSENT", "another server has the address of a member of the cluster");
      }
      if (!view.nodeId && addresses.length > 1) {
        throw new SluiceError("several addresses are given, but one is a lone node's");
      }
      // Any reply will do. With none, the next call fails.
      if (afterSilence) await connection.send(probe).catch(ignoreFailure);
      await this.#prepare(connection);
      return [connection, view];
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** Adopts a connection if it is better than the present one, and closes the other. */
  #offer(connection: Connection, view: View, preferred = false): void {
    const present = this.connection;
    const better = !present || (!view.leaderless && (this.#view.leaderless || preferred));
    if (this.closed || !better) {
      connection.close();
      return;
    }
    this.connection = connection;
    this.#search?.release();
    this.#learn(view);
    present?.close();
  }

  #learn(view: View): void {
    this.#view = view;
    // A node that is cut off may name further members, but has no say beyond that.
    this.#members = view.leaderless ? new Map([...view.members, ...this.#members]) : view.members;
    if (!view.leaderless) this.#endSearch();
  }
}
