// Finds what a request costs by its route.
//
// A router may serve /Reports/ or /static/%2e%2e/reports as /reports, so a request pays
// for the dearest route that any reading of its path leads to.

import { unescape as decode } from "node:querystring";
import { amount } from "./words.js";

export interface Price {
  route: string;
  cost: number;
}

const usual: Price = { route: "other", cost: 1 };

class Route {
  /** Of the routes that match, the one whose precedence sorts first is the most specific. */
  readonly precedence: string;
  readonly #method: string | undefined;
  readonly #hasSubtree: boolean;
  /** Null stands for any one segment. */
  readonly #segments: (string | null)[];

  constructor(readonly price: Price) {
    const [, method, path] = /^(?:([A-Z]+) +)?(\/\S*)$/.exec(price.route) ?? [];
    if (!path) throw new TypeError(`a route in costs looks like "POST /reports/{id}", unlike "${price.route}"`);
    amount(`the cost of "${price.route}"`, price.cost);
    const parts = segmentsOf(path.replace(/\{\w+\.\.\.\}$/, ""));
    this.#method = method;
    this.#hasSubtree = parts.at(-1) === "";
    if (this.#hasSubtree) parts.pop();
    this.#segments = parts.map((part) => (/^\{\w+\}$/.test(part) ? null : part.replace("{$}", "")));
    if (this.#segments.some((part) => part && /^:|[{}<>*]/.test(part))) {
      throw new TypeError(`in "${price.route}", write {name} for any one segment, and end with / for all below a path`);
    }
    const widths = this.#segments.map((part) => (part === null ? 2 : 1)).join("");
    this.precedence = `${widths}${this.#hasSubtree ? 3 : 0}${method === "GET" ? 1 : method ? 0 : 2}`;
  }

  matches(method: string, segments: readonly string[], fold: boolean): boolean {
    if (this.#method && this.#method !== method && !(this.#method === "GET" && method === "HEAD")) return false;
    if (segments.length < this.#segments.length) return false;
    if (segments.length > this.#segments.length && !this.#hasSubtree) return false;
    return this.#segments.every((wanted, i) =>
      wanted === null ? segments[i] !== "" : segments[i] === (fold ? wanted.toLowerCase() : wanted),
    );
  }
}

export class PriceList {
  readonly #routes: Route[];

  constructor(costs: Record<string, number>) {
    this.#routes = Object.entries(costs)
      .map(([route, cost]) => new Route({ route, cost }))
      .sort((a, b) => a.precedence.localeCompare(b.precedence) || b.price.cost - a.price.cost);
  }

  /** Takes the request's target as it was sent, which may be a whole URL. */
  find(method: string, target: string): Price {
    if (this.#routes.length === 0) return usual;
    const path = target.replace(/[?#].*/s, "").replace(/^[a-z][\w+.-]*:\/\/[^/\\]*/i, "") || "/";
    const decodeEach = (segments: string[]) => segments.map((segment) => decode(segment));
    const sent = decodeEach(segmentsOf(path));
    let dearest = this.#match(method, sent, false);
    // A final slash counts only where the pattern itself has it.
    const keepsSlash = path.endsWith("/") && sent.length === segmentsOf(dearest.route).length;
    // One router may take dots and encoded slashes for names, and another may resolve them.
    for (const names of [decodeEach(namesIn(path)), resolveDots(namesIn(decode(path)))]) {
      const reading = names.map((name) => name.toLowerCase());
      if (keepsSlash || reading.length === 0) reading.push("");
      const price = this.#match(method, reading, true);
      if (price.cost > dearest.cost || (price.cost === dearest.cost && price !== usual)) dearest = price;
    }
    return dearest;
  }

  #match(method: string, segments: readonly string[], fold: boolean): Price {
    return this.#routes.find((route) => route.matches(method, segments, fold))?.price ?? usual;
  }
}

const segmentsOf = (path: string): string[] => path.split("/").slice(1);

/** Leaves out what some routers ignore: the kind and number of slashes, and the parameters after a semicolon. */
function namesIn(path: string): string[] {
  return path
    .split(/[/\\]/)
    .map((part) => part.replace(/;.*/s, ""))
    .filter(Boolean);
}

function resolveDots(names: readonly string[]): string[] {
  const resolved: string[] = [];
  for (const name of names) {
    if (name === "..") resolved.pop();
    else if (name !== ".") resolved.push(name);
  }
  return resolved;
}
