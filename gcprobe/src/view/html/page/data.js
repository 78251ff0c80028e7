// What `data.rs` wrote into the page. Times are nanoseconds from the start of the run; a name is an index
// into `texts`.

/** @typedef {[start: number, length: number, series: number, name: number, trigger: number | null]} Mark */
/** @typedef {[start: number, length: number, before: number, after: number]} Reading */
/** @typedef {[start: number, length: number, perSecond: number]} Rate */
/** @typedef {[name: number, depth: number, start: number, total: number, own: number, shade: number]} FlameBox */
/** @typedef {"samples" | "bytes" | "collections"} Unit */

/**
 * @typedef {object} Process
 * @property {number} pid
 * @property {Mark[]} marks
 * @property {[start: number, length: number][]} cycles
 * @property {Reading[]} heap
 * @property {Rate[]} measured
 * @property {Rate[]} estimated
 * @property {Rate[][]} counted
 */

/**
 * @typedef {object} Data
 * @property {number} end
 * @property {[name: string, colour: number][]} series
 * @property {string[]} texts
 * @property {string[]} counters
 * @property {Process[]} processes
 * @property {[from: number, to: number, countsBySeries: number[]][]} bins
 * @property {[share: number, length: number][]} percentiles
 * @property {[window: number, share: number][]} utilisation
 * @property {{unit: Unit, boxes: FlameBox[]}[]} flames
 */

/** @type {Data} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/**
 * The index of the first item that is not before the place sought.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => boolean} isBefore
 */
function partitionPoint(items, isBefore) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
