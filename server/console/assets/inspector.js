// Shows one key's state, and resets or blocks it.

import { call, newestCall, poll } from "./api.js";
import { byID, figure, html, keyName, tag, update } from "./dom.js";
import { count, duration, when } from "./format.js";

/** The target on show. The buttons act on it, whatever has been typed since. */
let wanted;
const getState = newestCall(byID("key-error"), show);

export function startInspector() {
  byID("look-up").addEventListener("submit", (event) => {
    event.preventDefault();
    lookUp({ key: byID("key").value, policy: byID("key-policy").value });
  });
  byID("reset").addEventListener("click", () => change("key/reset", {}, "Reset"));
  byID("block").addEventListener("click", () => change("key/block", { ms: Number(byID("block-time").value) }, "Blocked"));
  byID("lift").addEventListener("click", () => change("key/block", { ms: 0 }, "The block is lifted"));
  poll(() => wanted && byID("inspector").checkVisibility() && getState("key", wanted));
}

export function offerPolicies(policies) {
  update(byID("key-policy"), new Option("no policy", ""), policies.map(({ name }) => new Option(name, name)));
  byID("key-policy").hidden = policies.length === 0;
}

export function lookUp(target) {
  wanted = target;
  byID("key").value = target.key;
  byID("key-policy").value = target.policy;
  byID("key-outcome").textContent = "";
  byID("key-actions").hidden = true;
  byID("key-state").replaceChildren();
  byID("inspector").scrollIntoView({ block: "nearest" });
  getState("key", target);
}

async function change(path, details, done) {
  const report = byID("key-outcome");
  report.textContent = "";
  try {
    const target = wanted;
    const { outcome } = await call(path, { ...target, ...details });
    if (target !== wanted) return;
    await getState("key", target);
    report.className = "note";
    report.textContent = outcome?.replace(/^OK(.*)/, `${done}$1.`) ?? `${done}.`;
  } catch (error) {
    report.className = "alert";
    report.textContent = error.message;
  }
}

function show({ keys, plan }, target) {
  update(byID("key-state"),
    html("p.row.name", keyName(target.key), target.policy && tag(target.policy), plan && plan !== "default" && tag(plan)),
    keys.length === 0 ? html("p.empty", "This subject is unlimited.") : keys.map(describe));
  const blockable = keys.every((key) => key.limiter || key.type === "none");
  byID("key-actions").hidden = keys.length === 0;
  byID("reset").textContent = blockable ? "Reset" : "Delete";
  byID("block").hidden = byID("block-time").hidden = !blockable;
  byID("lift").hidden = !keys.some((key) => key.limiter?.blocked_ms);
}

function describe({ type, ttl_ms: ttl = 0, limiter, quota }) {
  const blocked = limiter?.blocked_ms;
  const figures = [quota && figure("Remaining", `${count(quota.remaining)} of ${count(quota.limit)}`)];
  if (limiter) {
    figures.push(
      limiter.used > 0 && !quota && figure("Used at last charge", count(limiter.used)),
      limiter.used > 0 && !quota && figure("Last charge", `${duration(limiter.charged_ms_ago)} ago`),
      figure("Restored", when(limiter.reset_ms)));
  } else if (type !== "none") {
    figures.push(figure("Expires", when(ttl)));
  }
  return html("div.stored",
    html("p.row",
      html("code", quota?.rule ?? (limiter?.used ? limiter.algorithm : type !== "none" && type)),
      quota && tag(quota.name),
      type === "none" && "Nothing is stored, so the full quota is there.",
      blocked && tag(blocked < 0 ? "blocked until lifted" : `blocked for ${duration(blocked)}`, ".denied")),
    html("dl.figures.small", figures));
}
