// Builds elements. A string among the children always becomes text, never markup.

/**
 * Returns an element from a description such as "p.note.small".
 * @param {string} description
 * @param {Child[]} children
 */
export function html(description, ...children) {
  const [name, ...classes] = description.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/** @type {(child: Child) => (Node | string)[]} */
const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);

/**
 * @template {Element} Parent
 * @param {Parent} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...flatten(children));
  return element;
}

/**
 * Is fill, but leaves alone what has not changed, so that selections and scrolling last.
 * @param {Element} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  const wanted = fill(/** @type {Element} */ (element.cloneNode()), ...children);
  if (!wanted.isEqualNode(element)) element.replaceChildren(...wanted.childNodes);
}

/**
 * Gives a menu other options, and keeps the choice if it is still among them. Otherwise the first is chosen.
 * @param {HTMLSelectElement} menu
 * @param {[text: string, value: string][]} options
 */
export function offer(menu, options) {
  const chosen = menu.value;
  update(menu, options.map(([text, value]) => new Option(text, value)));
  const index = Math.max(0, options.findIndex(([, value]) => value === chosen));
  // Setting it would disturb a menu that is open.
  if (menu.selectedIndex !== index) menu.selectedIndex = index;
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, String(value));
  return fill(element, ...children);
}

/**
 * Returns a drawing whose coordinates run from 0 to 100 both ways, whatever its size.
 * @param {string} label
 * @param {Child[]} shapes
 */
export function drawing(label, ...shapes) {
  return shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label }, ...shapes);
}

/**
 * Returns an element that index.html is known to have.
 * @template {Element} Found
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => Found} type
 */
export function find(root, selector, type) {
  const element = root.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`The page has no ${type.name} at ${selector}.`);
}

/** @type {(id: string) => HTMLElement} */
export const byID = (id) => find(document, `#${id}`, HTMLElement);
/** @type {(form: ParentNode, name: string) => HTMLInputElement} */
export const input = (form, name) => find(form, `[name=${name}]`, HTMLInputElement);
/** @type {(form: ParentNode, name: string) => HTMLSelectElement} */
export const menu = (form, name) => find(form, `[name=${name}]`, HTMLSelectElement);

/** @type {(title: string, note: Child) => HTMLElement} */
export const heading = (title, note) => html("header", html("h2", title), html("p.note", note));
/** @type {(name: string, value: Child, classes?: string) => HTMLElement} */
export const figure = (name, value, classes = "") => html(`div${classes}`, html("dt", name), html("dd", value));
/** @type {(text: string, classes?: string) => HTMLElement} */
export const tag = (text, classes = "") => html(`span.tag${classes}`, text);
/** @type {(key: string) => HTMLElement} */
export const keyName = (key) => (key === "" ? html("i", "the empty key") : html("code", key));
/** @type {(target: Target) => Child} */
export const targetName = ({ key, policy, db }) => [keyName(key), policy && tag(policy), db && tag(`database ${db}`)];

/**
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  /** @type {(value: Child, column: number) => HTMLElement} */
  const cell = (value, column) => {
    const element = html("td", value);
    element.dataset.title = titles[column]; // a narrow window shows it in place of the head
    return element;
  };
  const head = html("thead", html("tr", titles.map((title) => html("th", title))));
  return html("div.table", html("table", head, html("tbody", rows.map((values) => html("tr", values.map(cell))))));
}
