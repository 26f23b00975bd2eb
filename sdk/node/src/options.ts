import type { ConnectionOptions } from "node:tls";

/** Who decides in an outage: a limit in this process, nobody (allow), or nobody (deny). */
export type FailureMode = "local" | "open" | "closed";

/** The part of `console`, pino or winston that the client uses. */
export type Logger = Record<"info" | "warn" | "error", (message: string) => void>;

export interface ClientOptions {
  /** The HOST:PORT of a lone node, or of some nodes of a cluster. */
  addresses: readonly string[];
  username?: string | undefined;
  password?: string | undefined;
  /** The options of `tls.connect`. With `{}`, the system's authorities are trusted. */
  tls?: ConnectionOptions | undefined;
  /** How long the server may be silent before calls are decided without it. The default is 250. */
  timeoutMs?: number | undefined;
  /** Who decides in an outage, unless a call says otherwise. The default is "local". */
  onFailure?: FailureMode | undefined;
  /** The part of each quota that this process may admit in an outage, up to 1. The default is all of it. */
  share?: number | undefined;
  /** Is told of outages, and of the middleware's mistakes. The default is `console`. */
  logger?: Logger | undefined;
}

/** ClientOptions with their defaults. */
export interface Settings extends ClientOptions {
  timeoutMs: number;
  onFailure: FailureMode;
  share: number;
  logger: Logger;
  /** How long a connection may take to open. */
  patienceMs: number;
}

export function readSettings(options: ClientOptions): Settings {
  checkNames(options, ["addresses", "username", "password", "tls", "timeoutMs", "onFailure", "share", "logger"]);
  const { addresses, timeoutMs = 250, onFailure = "local", share = 1, logger = console } = options;
  if (!Array.isArray(addresses) || addresses.length === 0) {
    throw new TypeError('addresses must be a list, such as ["127.0.0.1:6379"]');
  }
  for (const address of addresses) {
    if (!parseAddress(address)) {
      throw new TypeError(`an address has the form HOST:PORT, unlike "${address.split("@").at(-1)}"`);
    }
  }
  if (!(Number.isFinite(timeoutMs) && timeoutMs > 0)) throw new RangeError("timeoutMs must be a positive number");
  if (!(share > 0 && share <= 1)) throw new RangeError("share must be above 0 and at most 1");
  return {
    ...options,
    addresses: [...new Set<string>(addresses)],
    timeoutMs,
    onFailure: checkFailureMode(onFailure),
    share,
    logger,
    patienceMs: Math.max(timeoutMs, 2000),
  };
}

export function parseAddress(text: string): { host: string; port: number } | undefined {
  const [, host, port] = /^\[?([^/]+?)\]?:(\d+)$/.exec(text.trim()) ?? [];
  return host && Number(port) > 0 && Number(port) < 65536 ? { host, port: Number(port) } : undefined;
}

export function checkFailureMode(mode: FailureMode): FailureMode {
  if (mode === "local" || mode === "open" || mode === "closed") return mode;
  throw new TypeError(`onFailure must be "local", "open" or "closed", not "${mode}"`);
}

/** Refuses a misspelt option, which plain JavaScript would pass over. */
export function checkNames<Options extends object>(options: Options, names: readonly (keyof Options)[]): void {
  const unknown = Object.keys(options).find((name) => !names.includes(name as keyof Options));
  if (unknown) throw new TypeError(`there is no option "${unknown}"; use ${names.join(", ")}`);
}
