// Looks up one key or subject, and keeps its state up to date.

import { followState, hideActions, startActions } from "./actions.js";
import { call, newestCall, poll } from "./api.js";
import { byID, html, input, menu, offer, update } from "./dom.js";
import { describe } from "./state.js";

const typingMillis = 250;

const form = byID("look-up");
const fields = { key: input(form, "key"), policy: menu(form, "policy"), db: menu(form, "db"), rule: input(form, "rule") };
const getState = newestCall("key", { alert: byID("key-error"), panel: byID("key-state"), show, fail: hideUnlessShown });

/**
 * What the form names, and so what the buttons act on. It is unset while someone types.
 * @type {Target | undefined}
 */
let wanted;
let typing = 0;
let policiesDigest = "";

export function startInspector() {
  offer(fields.db, Array.from({ length: 16 }, (_, db) => [String(db), String(db)]));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    lookUpForm();
  });
  form.addEventListener("input", () => {
    clear();
    if (fields.key.value !== "") typing = setTimeout(lookUpForm, typingMillis);
  });
  startActions(refresh);
  clear();
  poll(() => byID("inspector").checkVisibility() && refresh());
}

/**
 * Fills the menu with all the policies, whenever their file has changed.
 * @param {string} digest
 */
export async function followPolicies(digest) {
  if (digest === policiesDigest) return;
  /** @type {string[] | undefined} */
  const names = await call("policies").catch(() => undefined); // the next status tries again
  if (!names) return;
  policiesDigest = digest;
  // A policy that has left the file stays chosen, or the form would come to name another key.
  offerPolicies(new Set([...names, fields.policy.value]));
}

/** @param {Set<string>} names */
function offerPolicies(names) {
  offer(fields.policy, [...new Set(["", ...names])].map((name) => [name || "none", name]));
}

/** @param {Target} target */
export function lookUp({ key, policy = "", db = 0 }) {
  offerPolicies(new Set([...[...fields.policy.options].map(({ value }) => value), policy]));
  [fields.key.value, fields.policy.value, fields.db.value, fields.rule.value] = [key, policy, String(db), ""];
  lookUpForm();
  byID("inspector").focus({ preventScroll: true });
  form.scrollIntoView({ block: "nearest" });
}

function clear() {
  clearTimeout(typing);
  wanted = undefined;
  getState.cancel();
  hideActions();
  byID("rule-field").hidden = fields.policy.value !== "";
  update(byID("key-state"), html("p.empty", fields.key.value === "" ? "Choose a key from a list, or type one." : "Looking it up…"));
}

function lookUpForm() {
  clear();
  wanted = { key: fields.key.value, policy: fields.policy.value, db: Number(fields.db.value) };
  refresh();
}

async function refresh() {
  if (wanted) await getState({ ...wanted, rule: wanted.policy ? "" : fields.rule.value.trim() });
}

/** @type {(state: KeyState, body: object) => void} */
function show(state) {
  if (!wanted) return;
  update(byID("key-state"), describe(wanted, state));
  followState(wanted, state);
}

function hideUnlessShown() {
  if (!byID("key-state").querySelector(".name")) update(byID("key-state"));
}
