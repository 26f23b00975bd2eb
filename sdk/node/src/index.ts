export type { AssignOptions, CheckOptions, GrantOptions, ReserveOptions, TakeOptions, WaitOptions } from "./client.js";
export { Sluice } from "./client.js";
export { DeniedError, SluiceError, UnavailableError } from "./errors.js";
export type { Caller, Key, LimitOptions, Tier } from "./gate.js";
export { byApiKey, byIp } from "./gate.js";
export type { ClientOptions, FailureMode, Logger } from "./options.js";
export type { Assignment, Costs, Decision, LimitUsage, Reservation, Source, Subject, Usage } from "./results.js";
