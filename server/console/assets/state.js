// Describes the state of a key or a subject.

import { figure, html, keyName, table, tag, targetName } from "./dom.js";
import { blockLength, count, duration, when } from "./format.js";

/**
 * @param {Target} target
 * @param {KeyState} state
 * @returns {Child}
 */
export function describe(target, state) {
  const { subject, holders, blocked_ms: blocked } = state;
  return [
    html("p.row.name", targetName(target),
      blocked && tag(`blocked ${blockLength(blocked)}`, ".denied"),
      subject?.shadow && tag("shadow policy: nothing is enforced")),
    subject ? describeSubject(subject, state.peek) : holders ? describeHolders(holders) : describeKey(state),
  ];
}

/** @param {Peek} peek */
function nextCall({ allowed, wait_ms: wait }) {
  if (allowed) return figure("Next call", "allowed", ".allowed");
  return figure("Next call", wait < 0 ? "denied, with no end" : `denied for ${duration(wait)}`, ".denied");
}

/** @param {KeyState} state */
function describeKey({ type, ttl_ms: ttl = 0, limiter, peek }) {
  const restored = peek?.reset_ms ?? limiter?.reset_ms;
  return [
    type === "none" && html("p.note", "Nothing is stored under this key."),
    html("dl.figures.small",
      peek && [nextCall(peek), figure("Remaining", `${count(peek.remaining)} of ${count(peek.limit)}`)],
      limiter?.used && [
        figure("Algorithm", limiter.algorithm),
        figure("Used at last charge", count(limiter.used)),
        figure("Last charge", `${duration(limiter.charged_ms_ago)} ago`),
      ],
      restored !== undefined && figure("Restored", when(restored)),
      !limiter && type !== "none" && [figure("Type", type), figure("Expires", when(ttl))]),
  ];
}

/** @param {NonNullable<KeyState["holders"]>} holders */
function describeHolders({ count: held, shown }) {
  return [
    html("dl.figures.small", figure("Slots held", count(held))),
    table(["Holder", "Slot ends"], shown.map(({ name, ttl_ms: ttl }) => [keyName(name), when(ttl)])),
    held > shown.length && html("p.note", `and ${count(held - shown.length)} more`),
  ];
}

/**
 * @param {Subject} subject
 * @param {Peek | undefined} peek
 */
function describeSubject({ usage, peeks, assignment }, peek) {
  return [
    usage.missing_plan && html("p.alert", `The file no longer has the assigned plan ${usage.missing_plan}, so the default applies.`),
    html("dl.figures.small",
      peek && nextCall(peek),
      figure("Plan", usage.plan),
      assignment && figure("Assigned", assignment.ttl_ms < 0 ? "with no end" : `for ${duration(assignment.ttl_ms)}`),
      assignment?.anchor && figure("Its month starts", assignment.anchor)),
    usage.limits.length === 0
      ? html("p.note", "This subject is unlimited.")
      : table(["Limit", "Rule", "Used", "Credits", "Remaining", "Restored"], usage.limits.map((limit) => limitRow(limit, peeks[limit.name]))),
  ];
}

/**
 * @param {LimitUsage} usage
 * @param {Peek | undefined} peek
 */
function limitRow({ name, rule, unit, limit, used, credits }, peek) {
  const meter = html(`span.meter.${used < limit ? "allowed" : "denied"}`);
  meter.style.setProperty("--share", `${used < limit ? (100 * used) / limit : 100}%`);
  return [
    html("p.row", html("b", name), unit && tag(unit)),
    html("code", rule),
    html("p.row.used", meter, `${count(used)} of ${count(limit)}`),
    credits > 0 ? count(credits) : "–",
    peek && count(peek.remaining),
    peek && when(peek.reset_ms),
  ];
}
