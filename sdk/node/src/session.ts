// A client's state: its link, what it remembers, and what it has yet to tell the server.

import { setTimeout as sleep } from "node:timers/promises";
import { ignoreFailure, UnavailableError } from "./errors.js";
import { accountOf, type Claim, Fallback, idLifetimeMs, maxKeys, Recent, repeatWindowMs } from "./fallback.js";
import { Link } from "./link.js";
import type { Logger, Settings } from "./options.js";
import { Policies } from "./policies.js";
import type { Decision, Reply, Words } from "./results.js";
import { LocalTickets } from "./tickets.js";

const upkeepIntervalMs = 1000;
/** A denial with a longer wait is repeated for this long. It is also how late a reset or a grant can show. */
const denialLifetimeMs = 100;
const maxDenials = 4096;

const nameOfCall = (words: Words): string => accountOf("call", JSON.stringify(words));

export class Session {
  readonly fallback: Fallback;
  readonly policies: Policies;
  readonly localTickets: LocalTickets;
  readonly link: Link;
  readonly #logger: Logger;
  readonly #denials = new Map<string, { until: number; denial: Decision }>();
  /** The calls with IDs that were admitted in an outage. */
  readonly #admissions = new Recent<{ until: number; admission: Decision }>();
  /** Calls that are safe to repeat and still await the server, each with the time until which it is worth sending. */
  readonly #postponed = new Map<Words, number>();
  #degradedCalls = 0;

  constructor(settings: Settings) {
    this.#logger = settings.logger;
    this.fallback = new Fallback(settings.share);
    this.policies = new Policies(this.fallback);
    this.localTickets = new LocalTickets(this.policies);
    this.link = new Link(settings, (connection) => this.policies.refresh(connection));
    void this.#keepUp();
  }

  recallDenial(words: Words): Decision | undefined {
    const known = this.#denials.size > 0 ? this.#denials.get(JSON.stringify(words)) : undefined;
    return known && performance.now() < known.until ? { ...known.denial, source: "memory" } : undefined;
  }

  rememberDenial(words: Words, denial: Decision): void {
    if (denial.waitMs <= denialLifetimeMs) return;
    if (this.#denials.size >= maxDenials) this.#denials.clear();
    this.#denials.set(JSON.stringify(words), { until: performance.now() + denialLifetimeMs, denial });
  }

  /** Recognises a repeat of a call that was admitted in an outage. The server cannot, as reports are sums. */
  recallAdmission(words: Words): Decision | undefined {
    const known = this.#admissions.isEmpty ? undefined : this.#admissions.get(nameOfCall(words));
    return known && performance.now() < known.until ? { ...known.admission } : undefined;
  }

  /** Keeps the local decision on a call with an ID. If the call may have run, it is repeated in place of a report. */
  rememberAdmission(words: Words, admission: Decision): void {
    const now = performance.now();
    this.#admissions.set(nameOfCall(words), { until: now + idLifetimeMs, admission });
    if (admission.outage?.mayHaveRun) this.#postpone(words, now + Math.min(repeatWindowMs, admission.resetMs));
  }

  noteOutage(outage: UnavailableError): void {
    if (++this.#degradedCalls === 1) this.#logger.warn(`deciding without the server: ${outage.message}`);
  }

  /** Tells the server what was admitted without it, or it would hand the same tokens out again. */
  async report(claims: readonly Claim[]): Promise<void> {
    // The call that follows will find an outage.
    await Promise.all(claims.map(({ account }) => this.#report(account))).catch(ignoreFailure);
  }

  /** Makes a repeatable call that may lift a denial. */
  change(words: Words): Promise<Reply> {
    return this.link.call(words, true).finally(() => this.#denials.clear());
  }

  /** Sends a repeatable call now, and again in the background if an outage prevents that. */
  async sendEventually(words: Words, until = Infinity): Promise<void> {
    this.#postponed.delete(words);
    if (until <= performance.now()) return;
    try {
      await this.change(words);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      this.#postpone(words, until);
    }
  }

  async close(): Promise<void> {
    await this.#catchUp();
    this.link.close();
  }

  #postpone(words: Words, until: number): void {
    if (this.#postponed.size < maxKeys) this.#postponed.set(words, until);
  }

  async #report(account: string): Promise<void> {
    while (this.link.connection) {
      const report = this.fallback.dueReport(account);
      if (!report) return;
      await this.link.call(report, true).catch((error: Error) => {
        if (error instanceof UnavailableError) {
          if (error.mayHaveRun) this.fallback.limitRepeats(account, report);
          throw error;
        }
        this.#logger.warn(`Sluice refused a report of what was admitted without it: ${error.message}`);
      });
      this.fallback.confirm(account, report);
    }
  }

  async #catchUp(): Promise<void> {
    if (!this.link.connection) return;
    await Promise.allSettled([
      ...[...this.fallback.debts.keys()].map((account) => this.#report(account)),
      ...[...this.#postponed].map(([words, until]) => this.sendEventually(words, until)),
    ]);
  }

  async #keepUp(): Promise<void> {
    while (!this.link.closed) {
      const degradedBefore = this.#degradedCalls;
      await sleep(upkeepIntervalMs, undefined, { ref: false });
      this.#denials.clear();
      const { connection } = this.link;
      if (!connection) continue;
      if (degradedBefore > 0 && degradedBefore === this.#degradedCalls) {
        this.#logger.info(`Sluice answers again, after ${degradedBefore} degraded calls`);
        this.#degradedCalls = 0;
      }
      await this.#catchUp();
      await this.policies.refresh(connection).catch(ignoreFailure);
      await this.link.followCluster().catch(ignoreFailure);
    }
  }
}
