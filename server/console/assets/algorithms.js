// The five algorithms side by side.

import { find, html, input, menu } from "./dom.js";
import { count, duration, when } from "./format.js";
import { startScene, swatch } from "./scene.js";
import { drawTimeline } from "./timeline.js";

const texts = {
  bucket: { title: "Token bucket", about: "Allows a burst, then refills steadily." },
  leaky: { title: "Leaky bucket", about: "Queues a burst. Each mark is where its caller may go ahead, after the wait." },
  fixed: { title: "Fixed window", about: "Forgets everything at each edge, so twice the limit can pass around one." },
  sliding: { title: "Sliding window", about: "Counts the last window too, less and less." },
  log: { title: "Sliding log", about: "Remembers each request, so no period ever holds more than the limit." },
};

/** @param {HTMLElement} view */
export function startAlgorithms(view) {
  const fields = { rule: input(view, "rule"), pattern: menu(view, "pattern"), clock: input(view, "clock") };
  /** @type {number[]} */
  let singles = [];
  let length = 0;
  const clock = () => Math.floor(fields.clock.valueAsNumber * length);

  // Another rule may have another period, so the times mean nothing under it.
  fields.rule.addEventListener("input", () => (singles = []));
  const play = startScene(view, () => ({ rule: fields.rule.value, pattern: fields.pattern.value, singles }), (/** @type {Timeline} */ timeline, setup) => {
    length = timeline.length;
    return drawTimeline(timeline, {
      texts,
      hint: "Click a lane to send a request at that time",
      clock: clock(),
      footnoteOf: ({ decisions }) => verdict(decisions.findLast(({ at }) => at === setup.singles.at(-1))),
    });
  });

  function send() {
    singles = [...singles, clock()];
    play();
  }
  find(view, "[name=send]", HTMLElement).addEventListener("click", send);
  find(view, "[name=clear]", HTMLElement).addEventListener("click", () => {
    singles = [];
    play();
  });
  view.addEventListener("click", ({ target, clientX }) => {
    const box = target instanceof Element && target.closest("svg")?.getBoundingClientRect();
    if (!box) return;
    fields.clock.value = String((clientX - box.left) / box.width);
    send();
  });
}

/** @param {Decision | undefined} decision */
function verdict(decision) {
  if (!decision) return undefined;
  const { at, allowed, remaining, wait } = decision;
  const outcome = allowed
    ? swatch("allowed", `allowed, ${count(remaining)} left${wait > 0 ? `, go ahead ${when(wait)}` : ""}`)
    : swatch("denied", wait < 0 ? "denied for good" : `denied, retry ${when(wait)}`);
  return html("p.note.verdict", `Yours at ${duration(at)}: `, outcome);
}
