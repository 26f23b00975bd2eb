// Resets, blocks, assigns and grants to the key that is on show.

import { call, messageOf } from "./api.js";
import { byID, fill, find, input, menu, offer, targetName } from "./dom.js";

/** A message is about one moment, so it does not stay for long. */
const messageMillis = 8000;

const forms = { block: byID("block-form"), assign: byID("assign-form"), grant: byID("grant-form") };

/** @type {{target: Target, state: KeyState} | undefined} */
let shown;
/** @type {() => Promise<void>} */
let refresh;
let mayChange = false;
/** The assignment that its form was filled from. */
let filledFrom = "";
/** A grant that is sent again after a failure has the same ID, so that it counts once. */
let grantID = newID();
let messageTimer = 0;
/**
 * The gist of the state that the message is about. After a change, that is the next state to arrive.
 * @type {string | undefined}
 */
let messageGist;

/** @param {() => Promise<void>} refreshState */
export function startActions(refreshState) {
  refresh = refreshState;
  byID("reset").addEventListener("click", () => change("reset", {}));
  byID("lift").addEventListener("click", () => change("block", { ms: 0 }));
  byID("unassign").addEventListener("click", () => change("assign", {}));
  onSubmit(forms.block, () => change("block", { ms: lengthIn(forms.block) ?? -1 }));
  onSubmit(forms.assign, () => change("assign", {
    plan: menu(forms.assign, "plan").value,
    limits: input(forms.assign, "limits").value,
    anchor: input(forms.assign, "anchor").value.trim(),
    ttl_ms: lengthIn(forms.assign),
  }));
  onSubmit(forms.grant, async () => {
    const amount = input(forms.grant, "amount");
    if (await change("grant", { name: menu(forms.grant, "name").value, amount: amount.valueAsNumber, ttl_ms: lengthIn(forms.grant), id: grantID })) {
      amount.value = "";
    }
  });
  forms.grant.addEventListener("input", () => (grantID = newID()));
  addLengthField(forms.block, { title: "Block for", endless: "until lifted", unit: "3600000" });
  for (const form of [forms.assign, forms.grant]) addLengthField(form, { title: "Valid for", endless: "no end", unit: "" });
}

/**
 * Puts a field for a length of time before a form's buttons.
 * @param {HTMLElement} form
 * @param {{title: string, endless: string, unit: string}} field `endless` names the choice that has no end, and `unit` is the first choice.
 */
function addLengthField(form, { title, endless, unit }) {
  const copy = document.importNode(find(document, "#length-field", HTMLTemplateElement).content, true);
  find(copy, ".field", HTMLElement).prepend(title);
  const units = menu(copy, "unit");
  units.add(new Option(endless, ""));
  units.value = unit;
  units.addEventListener("change", () => followUnit(form));
  find(form, "button", HTMLButtonElement).before(copy);
  followUnit(form);
}

/** @param {boolean} allowed */
export function allowChanges(allowed) {
  mayChange = allowed;
  byID("key-actions").hidden = !mayChange || !shown;
}

export function hideActions() {
  shown = undefined;
  filledFrom = "";
  grantID = newID();
  byID("key-actions").hidden = true;
  say("");
}

/**
 * Offers what can be done to a key in this state.
 * @param {Target} target
 * @param {KeyState} state
 */
export function followState(target, state) {
  shown = { target, state };
  if (messageGist !== undefined && messageGist !== gistOf(state)) say("");
  messageGist = gistOf(state);
  const { type, subject } = state;
  const isLimiter = Boolean(subject) || type === "limiter" || type === "none";
  const grantable = subject?.usage.limits.filter(({ rule }) => !subject.global && !rule.startsWith("concurrent:")) ?? [];
  allowChanges(mayChange);
  byID("reset").textContent = isLimiter || state.holders ? "Reset" : "Delete";
  byID("lift").hidden = state.blocked_ms === 0;
  byID("unassign").hidden = !subject?.assignment;
  forms.block.hidden = !isLimiter;
  forms.assign.hidden = !subject;
  forms.grant.hidden = grantable.length === 0;
  offer(menu(forms.grant, "name"), grantable.map(({ name }) => [name, name]));
  if (subject) fillAssignment(subject);
}

/**
 * An assignment replaces the last one whole, so its form starts from that.
 * @param {Subject} subject
 */
function fillAssignment({ plans, assignment, usage }) {
  const plan = menu(forms.assign, "plan");
  offer(plan, plans.map((name) => [name, name]));
  const { limits = {}, anchor = "", ttl_ms: ttl = -1 } = assignment ?? {};
  const source = JSON.stringify([usage.plan, limits, anchor, ttl < 0]);
  if (source === filledFrom) return;
  filledFrom = source;
  plan.value = plans.includes(usage.plan) ? usage.plan : plans[0];
  input(forms.assign, "limits").value = Object.entries(limits).map(([name, rule]) => `${name}=${rule}`).join("; ");
  input(forms.assign, "anchor").value = anchor;
  const unit = menu(forms.assign, "unit");
  unit.value = ttl < 0 ? "" : String([864e5, 36e5, 6e4].find((size) => ttl >= size) ?? 1e3);
  if (ttl >= 0) input(forms.assign, "length").value = String(Number((ttl / Number(unit.value)).toPrecision(4)));
  followUnit(forms.assign);
}

/**
 * @param {HTMLElement} form
 * @param {() => unknown} act
 */
function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

/** @param {HTMLElement} form */
function followUnit(form) {
  const length = input(form, "length");
  length.hidden = length.disabled = menu(form, "unit").value === "";
}

/**
 * Returns a form's length of time in milliseconds, or nothing if it has no end. It is never 0, which would lift a block.
 * @param {HTMLElement} form
 */
function lengthIn(form) {
  const unit = menu(form, "unit").value;
  return unit === "" ? undefined : Math.max(1, Math.round(input(form, "length").valueAsNumber * Number(unit)));
}

/**
 * Makes a change, after any question that the node has, and reports whether it was made.
 * @param {string} action
 * @param {object} details
 * @returns {Promise<boolean>}
 */
async function change(action, details) {
  if (!shown) return false;
  const { target } = shown;
  say("");
  try {
    /** @type {Receipt} */
    const { outcome = "", question, futile } = await call(`key/${action}`, { ...target, ...details });
    if (target !== shown?.target) return !question;
    if (question) return (await ask(target, question)) && target === shown?.target && change(action, { ...details, confirmed: true });
    messageGist = undefined;
    await refresh();
    if (target === shown?.target) say(outcome, futile);
    return true;
  } catch (error) {
    if (target === shown?.target) say(messageOf(error), true);
    return false;
  }
}

/**
 * @param {Target} target
 * @param {string} question
 * @returns {Promise<boolean>}
 */
function ask(target, question) {
  const dialog = find(document, "#question", HTMLDialogElement);
  fill(byID("question-key"), targetName(target));
  byID("question-text").textContent = question;
  byID("confirm").textContent = byID("reset").textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => dialog.addEventListener("close", () => answer(dialog.returnValue === "yes"), { once: true }));
}

/**
 * Shows a message until its time is over, or the key is no longer as it was.
 * @param {string} text
 */
function say(text, isWarning = false) {
  const element = byID("key-outcome");
  element.textContent = text;
  element.className = isWarning ? "alert" : "alert allowed";
  clearTimeout(messageTimer);
  if (text !== "") messageTimer = setTimeout(() => say(""), messageMillis);
}

/** @param {KeyState} state */
function gistOf({ type, blocked_ms: blocked, peek, subject }) {
  return JSON.stringify([type, blocked === 0, peek?.allowed, subject?.usage.plan]);
}

// crypto.randomUUID is missing on pages that are not served over TLS.
function newID() {
  return `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
}
