// The tickets of reservations that were decided without the server.

import { createHash } from "node:crypto";
import { idLifetimeMs, Recent } from "./fallback.js";
import type { Policies } from "./policies.js";
import type { Costs, Reservation, Subject, Words } from "./results.js";

const prefix = "local:";

export const isLocal = (ticket: string): boolean => ticket.startsWith(prefix);

/** A request has an ID, so only a repeat of it gets the same ticket. */
const ticketFor = (request: Words): string => prefix + createHash("sha256").update(request.join("\n")).digest("hex");

interface Issued {
  reservation: Reservation;
  issuedAt: number;
  payers: Subject[];
  estimate: Costs;
  settled: boolean;
}

export class LocalTickets {
  readonly #policies: Policies;
  readonly #issued = new Recent<Issued>();

  constructor(policies: Policies) {
    this.#policies = policies;
  }

  /** Gives an admitted reservation its ticket. */
  issue(request: Words, reservation: Reservation, subjects: readonly Subject[], costs?: Costs): void {
    const policies = this.#policies;
    const payers = subjects.filter(
      (subject) => policies.noteIfUnlearnt(subject, 1, costs) || policies.failureMode(subject, "local") === "local",
    );
    reservation.ticket = ticketFor(request);
    const issued = { reservation, issuedAt: performance.now(), payers, estimate: { ...costs }, settled: false };
    this.#issued.set(reservation.ticket, issued);
  }

  /** Recognises a repeat of a request. The server cannot, because the estimate is reported as part of a sum. */
  recall(request: Words): Reservation | undefined {
    const issued = this.#issued.isEmpty ? undefined : this.#issued.get(ticketFor(request));
    return issued && performance.now() < issued.issuedAt + idLifetimeMs
      ? { ...issued.reservation, costs: {} }
      : undefined;
  }

  /** Corrects the estimate, and tells whether the ticket was open. */
  settle(ticket: string, actual: Costs = {}): boolean {
    const issued = this.#issued.get(ticket);
    if (!issued || issued.settled) return false;
    issued.settled = true;
    for (const subject of issued.payers) this.#policies.settle(subject, issued.estimate, actual);
    return true;
  }
}
