import type { Decision, Reservation } from "./results.js";

/** A call has failed. Unless it is of a subclass, the cause is a mistake such as a bad rule or a wrong password. */
export class SluiceError extends Error {
  override name = "SluiceError";
}

/** The server could not answer. */
export class UnavailableError extends SluiceError {
  override name = "UnavailableError";

  /** @param code The first word of the reply, or else UNSENT, BROKEN or SILENT for what became of the connection. */
  constructor(
    readonly code: string,
    readonly reason: string,
  ) {
    super(`Sluice is unavailable: ${reason}`);
  }

  get mayHaveRun(): boolean {
    return this.code === "BROKEN" || this.code === "SILENT" || this.code === "UNKNOWN";
  }
}

/** A limit has denied a call that cannot go on without it. */
export class DeniedError extends SluiceError {
  override name = "DeniedError";

  constructor(readonly result: Decision | Reservation) {
    const time = result.waitMs === Infinity ? "however long it waits" : `for ${result.waitMs} ms`;
    super(`the rate limit denies this call ${time}`);
  }
}

const outageCodes = new Set(["TRYAGAIN", "UNKNOWN", "MISCONF", "OOM", "CLUSTERDOWN", "LOADING", "BUSY"]);

/** Translates an error of ioredis. An unknown reply counts as a mistake, so that it cannot lead to an allow. */
export function classify(error: NodeJS.ErrnoException): SluiceError {
  if (/CERT|UNABLE_TO_VERIFY/.test(error.code ?? "")) return new SluiceError(error.message);
  if (error.name !== "ReplyError") return new UnavailableError("BROKEN", error.message || String(error.code));
  const [code = ""] = error.message.split(" ", 1);
  // This is the last reply of a node that stops, and it answers all the calls that are left.
  if (code === "GOODBYE") return new UnavailableError("UNSENT", error.message);
  const isOutage = outageCodes.has(code) || error.message.endsWith("max number of clients reached");
  return isOutage ? new UnavailableError(code, error.message) : new SluiceError(error.message);
}

/** Returns the error of a call that a failure has kept from being sent. */
export function unsent(failure: SluiceError): SluiceError {
  return failure instanceof UnavailableError ? new UnavailableError("UNSENT", failure.reason) : failure;
}

/** Ends a promise chain whose failure is tried again later. Any error that is not Sluice's is a bug, and is thrown. */
export function ignoreFailure(error: unknown): void {
  if (!(error instanceof SluiceError)) throw error;
}
