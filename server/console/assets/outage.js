// An outage under each failure mode.

import { html, input, menu } from "./dom.js";
import { count } from "./format.js";
import { startScene, swatch } from "./scene.js";
import { drawTimeline } from "./timeline.js";

const texts = {
  healthy: { title: "No outage", about: "What the server would have decided." },
  open: { title: "Fail open", about: "Users notice nothing, and nothing protects the service." },
  closed: { title: "Fail closed", about: "The service is safe, and every user is turned away." },
  local: { title: "Local fallback", about: "Each of three instances keeps to a third of the rule, and starts with that third in full." },
};

/** @param {HTMLElement} view */
export function startOutage(view) {
  startScene(view, () => ({ rule: input(view, "rule").value, pattern: menu(view, "pattern").value }),
    (/** @type {Timeline} */ timeline) => drawTimeline(timeline, { texts, hint: "Tinted: the server cannot be reached", footnoteOf }));
}

/** @param {Lane} lane */
function footnoteOf({ outage, decisions }) {
  if (!outage) return undefined;
  const during = decisions.filter(({ at }) => outage.from <= at && at < outage.to);
  const allowed = during.filter((decision) => decision.allowed);
  return html("p.note.verdict", "In the outage: ", swatch("allowed", `${count(allowed.length)} of ${count(during.length)} allowed`));
}
