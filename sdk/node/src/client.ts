import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { DeniedError, ignoreFailure, UnavailableError } from "./errors.js";
import { accountOf, type Claim, retryAfterMs, uncounted } from "./fallback.js";
import { type ClientOptions, checkFailureMode, type FailureMode, type Logger, readSettings } from "./options.js";
import {
  type Assignment,
  binding,
  type Costs,
  type Decision,
  items,
  type Reply,
  type Reservation,
  readAssignment,
  readDecision,
  readReservation,
  readUsage,
  type Subject,
  type Usage,
  type Words,
} from "./results.js";
import { Session } from "./session.js";
import { isLocal } from "./tickets.js";
import { amount, checkOptions, text, withOptions } from "./words.js";

export interface TakeOptions {
  /** The tokens to take. The default is 1. */
  cost?: number | undefined;
  /** A repeat with the same ID within 60 s is not charged again, so the call is safe to retry. */
  id?: string | undefined;
  onFailure?: FailureMode | undefined;
}

export interface WaitOptions extends TakeOptions {
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface CheckOptions extends TakeOptions {
  /** The costs in units. `cost` counts calls. */
  costs?: Costs | undefined;
}

export interface ReserveOptions extends Omit<CheckOptions, "cost"> {
  /** How long the ticket stays open. The default is 10 minutes. */
  ttlMs?: number | undefined;
}

export interface AssignOptions {
  plan?: string | undefined;
  /** Rules by the names of the limits that they replace. */
  limits?: Record<string, string> | undefined;
  /** An instant at which one of the subject's months starts. */
  anchor?: Date | undefined;
  ttlMs?: number | undefined;
}

export interface GrantOptions {
  /** A repeat with the same ID within 30 days grants nothing. */
  id?: string | undefined;
  ttlMs?: number | undefined;
}

const takeOptions = ["cost", "id", "onFailure"];
const waitOptions = [...takeOptions, "timeoutMs", "signal"];
const policyOptions = [...takeOptions, "costs"];
const reserveOptions = ["costs", "id", "onFailure", "ttlMs"];
const assignOptions = ["plan", "limits", "anchor", "ttlMs"];
const grantOptions = ["id", "ttlMs"];

/** A call that the server answers with a decision, and that can be decided without it. */
interface Question {
  words: Words;
  spends: boolean;
  options: CheckOptions;
  /** The subject, if its policy has a say in the failure mode. */
  subject?: Subject;
  claims(): Claim[];
  read(reply: Reply): Decision;
}

/** A timer of Node's that is set for longer fires at once. */
const longestTimerMs = 2 ** 31 - 1;

function claimOf(key: string, rule: string, cost = 1): Claim {
  const adjustment = (tokens: string, id: string): Words => ["RL.ADJUST", key, rule, tokens, "ID", id];
  return { account: accountOf(rule, key), name: key, rule, cost, adjustment };
}

const aboutSubject = (subcommand: string, subject: string, policy: string, ...rest: string[]): Words => [
  "RL.POLICY",
  subcommand,
  text("subject", subject),
  text("policy", policy),
  ...rest,
];

/** A client of a lone node or a cluster. It connects in the background, and does not keep an idle process alive. */
export class Sluice {
  readonly logger: Logger;
  readonly #onFailure: FailureMode;
  readonly #session: Session;

  constructor(options: ClientOptions) {
    const settings = readSettings(options);
    this.logger = settings.logger;
    this.#onFailure = settings.onFailure;
    this.#session = new Session(settings);
  }

  /** Takes tokens if the rule allows. A denied call spends nothing. */
  take(key: string, rule: string, options: TakeOptions = {}): Promise<Decision> {
    return this.#decide(() => {
      checkOptions(options, takeOptions);
      return this.#aboutRule("RL.TAKE", key, rule, options);
    });
  }

  /** Tells what `take` would decide, and takes nothing. */
  async peek(key: string, rule: string, options: Omit<TakeOptions, "id"> = {}): Promise<Decision> {
    checkOptions(options, takeOptions);
    return await this.#decide(() => this.#aboutRule("RL.PEEK", key, rule, { ...options, id: undefined }));
  }

  /** Takes, and resolves when the caller may act. Throws DeniedError at once if that is never or after the timeout. */
  async wait(key: string, rule: string, options: WaitOptions = {}): Promise<Decision> {
    checkOptions(options, waitOptions);
    const { timeoutMs = Infinity, signal, ...ofTake } = options;
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      signal?.throwIfAborted();
      const decision = await this.take(key, rule, ofTake);
      if (decision.waitMs > 0) {
        if (performance.now() + decision.waitMs >= deadline) throw new DeniedError(decision);
        await sleep(Math.min(decision.waitMs, longestTimerMs), undefined, { signal });
      }
      if (decision.allowed) return { ...decision, waitMs: 0 };
    }
  }

  /** Takes from several keys, each under its rule, or from none. The decision's `name` is the key that binds. */
  async takeAll(rules: Record<string, string>, options: TakeOptions = {}): Promise<Decision> {
    checkOptions(options, takeOptions);
    const cost = amount("cost", options.cost ?? 1);
    const claims = Object.entries(rules).map(([key, rule]) => claimOf(key, text("rule", rule), options.cost));
    if (claims.length === 0) throw new RangeError("takeAll needs at least one key");
    const words: Words = ["RL.TAKEALL", ...claims.flatMap(({ name, rule }) => [name, rule, cost])];
    const read = (reply: Reply): Decision => {
      const [allowed, , parts] = items(reply);
      const each = claims.map(({ name, account }, i) => {
        const decision = Object.assign(readDecision(items(parts)[i]), { name });
        this.#session.fallback.remember(account, decision);
        return decision;
      });
      // A cluster reads the limits at different times, so only this flag says whether they were charged.
      return { ...binding(each), allowed: allowed === 1, waitMs: Math.max(...each.map(({ waitMs }) => waitMs)) };
    };
    withOptions(words, { id: options.id });
    return await this.#decide(() => ({ words, spends: true, options, claims: () => claims, read }));
  }

  /** Takes from all of a policy's limits for a subject, or from none. */
  async check(subject: string, policy: string, options: CheckOptions = {}): Promise<Decision> {
    checkOptions(options, policyOptions);
    const words: Words = ["RL.CHECK", text("subject", subject), text("policy", policy)];
    return await this.#decide(() => this.#aboutPolicy(words, { key: subject, policy }, options));
  }

  /** Tells what `check` would decide, and takes nothing. */
  async peekPolicy(subject: string, policy: string, options: Omit<CheckOptions, "id"> = {}): Promise<Decision> {
    checkOptions(options, policyOptions);
    const words = aboutSubject("PEEK", subject, policy);
    return await this.#decide(() => this.#aboutPolicy(words, { key: subject, policy }, { ...options, id: undefined }));
  }

  /** Takes one call, a slot of each concurrent limit and the estimated costs from all subjects, or from none. */
  async reserve(subjects: readonly Subject[], options: ReserveOptions = {}): Promise<Reservation> {
    if (!Array.isArray(subjects) || subjects.length === 0) {
      throw new TypeError('subjects must be a list, such as [{ key: "key:1", policy: "llm" }]');
    }
    checkOptions(options, reserveOptions);
    const { link, fallback, policies, localTickets } = this.#session;
    const { costs, ttlMs, id } = options;
    const mode = this.#mode(options);
    const names = subjects.flatMap(({ key, policy }) => [text("key", key), text("policy", policy)]);
    const words = withOptions(["RL.RESERVE", String(subjects.length), ...names], {
      costs,
      ttlMs,
      id: id || randomUUID(),
    });
    const earlier = id ? localTickets.recall(words) : undefined;
    if (earlier) return earlier;
    if (fallback.debts.size > 0) await this.#session.report(subjects.flatMap((s) => policies.claims(s, 1, costs)));
    try {
      const reservation = readReservation(await link.call(words, true));
      await this.#observe(subjects);
      return reservation;
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      const reservation = this.#reserveAlone(error, mode, subjects, costs);
      if (reservation.allowed && mode === "local" && !error.mayHaveRun) {
        localTickets.issue(words, reservation, subjects, costs);
      }
      return reservation;
    }
  }

  /** Replaces the estimates by the actual costs, and frees the slots. Tells whether the ticket was open. */
  async settle(ticket: string | undefined, costs?: Costs): Promise<boolean> {
    if (!ticket) return false;
    const words = withOptions(["RL.SETTLE", text("ticket", ticket)], { costs });
    if (isLocal(ticket)) return this.#session.localTickets.settle(ticket, costs);
    return (await this.#session.change(words)) === 1;
  }

  /** Reserves for some work, and settles its `costs` however it ends. Throws DeniedError in place of the work. */
  async reservation<Result>(
    subjects: readonly Subject[],
    options: ReserveOptions,
    work: (reservation: Reservation) => Result | Promise<Result>,
  ): Promise<Result> {
    const reservation = await this.reserve(subjects, options);
    if (!reservation.allowed) throw new DeniedError(reservation);
    try {
      if (reservation.waitMs > 0) await sleep(reservation.waitMs);
      return await work(reservation);
    } finally {
      await this.#finish(reservation, subjects);
    }
  }

  /** Returns a subject's plan, its block, and the state of each of its limits. */
  async usage(subject: string, policy: string): Promise<Usage> {
    return readUsage(await this.#session.link.call(aboutSubject("USAGE", subject, policy), true));
  }

  /** Replaces a subject's assignment, or removes it if nothing is given. Usage and blocks stay. */
  async assign(subject: string, policy: string, options: AssignOptions = {}): Promise<Usage> {
    checkOptions(options, assignOptions);
    const { plan, limits = {}, anchor, ttlMs } = options;
    const words = withOptions(aboutSubject("ASSIGN", subject, policy), { ttlMs });
    if (plan) words.push("PLAN", plan);
    for (const [name, rule] of Object.entries(limits)) words.push("LIMIT", name, rule);
    if (anchor) words.push("ANCHOR", anchor.toISOString());
    return readUsage(await this.#session.change(words));
  }

  /** Returns all of a policy's assignments. */
  async assignments(policy: string): Promise<Assignment[]> {
    const found = new Map<string, Assignment>();
    let cursor = "0";
    do {
      const words: Words = ["RL.POLICY", "ASSIGNMENTS", text("policy", policy), cursor];
      const [following, page] = items(await this.#session.link.call(words, true));
      for (const assignment of items(page).map(readAssignment)) found.set(assignment.key, assignment);
      cursor = String(following);
    } while (cursor !== "0");
    return [...found.values()];
  }

  /** Adds credits to the limit of that name. */
  async grant(subject: string, policy: string, name: string, credits: number, options?: GrantOptions): Promise<Usage> {
    checkOptions(options ?? {}, grantOptions);
    const words = aboutSubject("GRANT", subject, policy, text("name", name), amount("credits", credits));
    withOptions(words, { ttlMs: options?.ttlMs, id: options?.id || randomUUID() });
    return readUsage(await this.#session.change(words));
  }

  /** Denies a subject for a time, which may be Infinity. Only 0 lifts or shortens a block. */
  async block(subject: string, policy: string, ms: number): Promise<void> {
    await this.#session.change(aboutSubject("BLOCK", subject, policy, ms === Infinity ? "-1" : amount("ms", ms)));
    await this.#observe([{ key: subject, policy }]);
  }

  /** Reports what was admitted in an outage, if the server is back, and closes the connection. */
  close(): Promise<void> {
    return this.#session.close();
  }

  #mode({ onFailure }: TakeOptions): FailureMode {
    return onFailure ? checkFailureMode(onFailure) : this.#onFailure;
  }

  #aboutRule(command: string, key: string, rule: string, options: TakeOptions): Question {
    return {
      words: withOptions([command, text("key", key), text("rule", rule)], options),
      spends: command === "RL.TAKE",
      options,
      claims: () => [claimOf(key, rule, options.cost)],
      read: (reply) => {
        const decision = readDecision(reply);
        this.#session.fallback.remember(accountOf(rule, key), decision);
        return decision;
      },
    };
  }

  #aboutPolicy(words: Words, subject: Subject, options: CheckOptions): Question {
    const { policies } = this.#session;
    return {
      words: [...withOptions(words, options), "DETAILS"],
      spends: words[0] === "RL.CHECK",
      options,
      subject,
      claims: () => policies.claims(subject, options.cost ?? 1, options.costs),
      read: (reply) => policies.readDetails(reply, subject),
    };
  }

  /** Takes a function, so that a wrong argument rejects the promise and is not thrown. */
  async #decide(ask: () => Question): Promise<Decision> {
    const question = ask();
    const session = this.#session;
    const { words, spends, options, subject } = question;
    const chosen = this.#mode(options);
    const recalled = options.id ? session.recallAdmission(words) : session.recallDenial(words);
    if (recalled) return recalled;
    if (session.fallback.debts.size > 0) await session.report(question.claims());
    const repeatable = !spends || Boolean(options.id);
    try {
      const decision = question.read(await session.link.call(words, repeatable));
      if (!decision.allowed && !repeatable) session.rememberDenial(words, decision);
      return decision;
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      session.noteOutage(error);
      const mode = subject ? session.policies.failureMode(subject, chosen) : chosen;
      const claims = mode === "local" ? question.claims() : [];
      const decision =
        claims.length > 0
          ? binding(session.fallback.decide(claims, spends, error))
          : uncounted(mode !== "closed", error);
      if (decision.allowed && spends && chosen === "local") {
        if (subject && !error.mayHaveRun) session.policies.noteIfUnlearnt(subject, options.cost ?? 1, options.costs);
        if (options.id) session.rememberAdmission(words, decision);
      }
      return decision;
    }
  }

  #reserveAlone(
    outage: UnavailableError,
    chosen: FailureMode,
    subjects: readonly Subject[],
    costs?: Costs,
  ): Reservation {
    const { policies, fallback } = this.#session;
    this.#session.noteOutage(outage);
    const answer = { degraded: true, outage, costs: {} };
    const closed = subjects.find((subject) => policies.failureMode(subject, chosen) === "closed");
    if (closed) {
      return { ...answer, allowed: false, waitMs: retryAfterMs, source: "closed", deniedBy: { ...closed, name: "" } };
    }
    const claims = subjects
      .filter((subject) => policies.failureMode(subject, chosen) === "local")
      .flatMap((subject) => policies.claims(subject, 1, costs).map((claim) => ({ ...claim, subject })));
    if (claims.length === 0) return { ...answer, allowed: true, waitMs: 0, source: "open" };
    const decisions = fallback.decide(claims, true, outage);
    const decision = binding(decisions);
    const denier = decision.allowed ? undefined : claims[decisions.indexOf(decision)];
    const deniedBy = denier && { ...denier.subject, name: denier.name };
    return { ...answer, allowed: decision.allowed, waitMs: decision.waitMs, source: "local", deniedBy };
  }

  /** Settles a reservation whose work has ended. */
  async #finish({ ticket, costs }: Reservation, subjects: readonly Subject[]): Promise<void> {
    if (!ticket || isLocal(ticket)) {
      await this.settle(ticket, costs);
      return;
    }
    try {
      await this.#session.sendEventually(withOptions(["RL.SETTLE", ticket], { costs }));
    } catch (error) {
      // Bad costs must not keep the slots taken.
      await this.#session.sendEventually(["RL.SETTLE", ticket]);
      throw error;
    }
    if (Object.keys(costs).length > 0) await this.#observe(subjects);
  }

  /** Learns what the subjects have left, after a reply that does not say. An outage would start from that. */
  async #observe(subjects: readonly Subject[]): Promise<void> {
    const { link, policies } = this.#session;
    const peeks = subjects.map(async (subject) => {
      const reply = await link.call(aboutSubject("PEEK", subject.key, subject.policy, "DETAILS"), true);
      policies.readDetails(reply, subject);
    });
    await Promise.all(peeks).catch(ignoreFailure);
  }
}
