// Starts the console, and shows the view that the address names.

import { startAlgorithms } from "./algorithms.js";
import { startOutage } from "./outage.js";
import { startOverview } from "./overview.js";
import { startRace } from "./race.js";

const unstarted = new Map([["algorithms", startAlgorithms], ["race", startRace], ["outage", startOutage]]);

function route() {
  const views = [...document.querySelectorAll("main")];
  const current = views.find((view) => `#${view.dataset.view}` === location.hash) ?? views[0];
  const name = current.dataset.view ?? "";
  for (const view of views) view.hidden = view !== current;
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  unstarted.get(name)?.(current);
  unstarted.delete(name);
}

addEventListener("hashchange", route);
route();
// It runs behind the other views too, so that its chart has no gap.
startOverview();
