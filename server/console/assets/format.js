// Words numbers for people.

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @typedef {(number: number) => string} Format */

/** @type {Format} */
export const count = (number) => plain.format(number);
/** @type {Format} */
export const short = (number) => compact.format(number);

/**
 * @param {number} amount
 * @param {[name: string, size: number][]} units
 */
function inLargestUnit(amount, units) {
  const [name, size] = units.find((unit) => amount >= unit[1]) ?? units[units.length - 1];
  return `${rounded.format(amount / size)} ${name}`;
}

/** @type {Format} */
export const duration = (ms) => inLargestUnit(ms, [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3], ["ms", 1]]);
/** @type {Format} */
export const bytes = (size) => inLargestUnit(size, [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]]);

/**
 * Words a wait from a reply, where -1 is never.
 * @type {Format}
 */
export const when = (ms) => (ms < 0 ? "never" : ms === 0 ? "now" : `in ${duration(ms)}`);
/** @type {Format} */
export const blockLength = (ms) => (ms < 0 ? "until lifted" : `for ${duration(ms)}`);
/** @type {(numbers: number[]) => number} */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
