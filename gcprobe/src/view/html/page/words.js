// Numbers as the rest of the report spells them, and the handling of elements.

/** @typedef {[size: number, name: string][]} Units */

/** @type {Units} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "us"],
  [1, "ns"],
];
/** @type {Units} */
const BYTE_UNITS = [
  [2 ** 40, "TiB"],
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
  [1, "B"],
];

/** @type {Units} */
const COUNT_UNITS = [
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
];

/** @type {(value: number, units: Units) => Units[0]} */
const unitOf = (value, units) => units.find(([size]) => value >= size * 0.9995) ?? units[units.length - 1];

/** @type {(value: number, units: Units) => string} */
function measured(value, units) {
  const [size, name] = unitOf(value, units);
  return `${(value / size).toFixed(size > 1 && value / size < 9.95 ? 1 : 0)} ${name}`;
}

/**
 * For an axis, whose values are round.
 * @type {(units: Units, suffix?: string) => (value: number) => string}
 */
const roundIn =
  (units, suffix = "") =>
  (value) => {
    const [size, name] = unitOf(value, units);
    return value === 0 ? "0" : `${Number((value / size).toPrecision(4))} ${name}${suffix}`;
  };

/** @param {number} ns */
const duration = (ns) => measured(ns, TIME_UNITS);
/** @param {number} size */
const bytes = (size) => measured(size, BYTE_UNITS);
/** @type {(ns: number, step: number) => string} */
const moment = (ns, step) => `${(ns / 1e9).toFixed(clamp(Math.ceil(9 - Math.log10(step) - 1e-9), 0, 9))} s`;
/** @type {(many: number, noun: string) => string} */
const count = (many, noun) => `${many} ${noun}${many === 1 ? "" : "s"}`;
/** @type {(value: number, unit: Unit) => string} */
const amount = (value, unit) => (unit === "bytes" ? bytes(value) : count(value, unit.slice(0, -1)));

/** @param {number} share */
function percent(share) {
  if (share > 0 && share < 0.0005) return "under 0.1%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/**
 * @template {Element} Kind
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => Kind} kind
 */
function child(parent, selector, kind) {
  const element = parent.querySelector(selector);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${selector}`);
}

/** @type {(tag: string, text: string) => HTMLElement} */
const withText = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

/**
 * Fills a chart's line of words.
 * @type {(chart: Element, lead: string, ...rest: string[]) => void}
 */
function readOut(chart, lead, ...rest) {
  const parts = rest.filter(Boolean).map((text) => withText("span", text));
  child(chart, ".readout", HTMLElement).replaceChildren(...(lead ? [withText("b", lead)] : []), ...parts);
}

/** @type {(button: Element, isPressed: boolean) => void} */
const press = (button, isPressed) => button.setAttribute("aria-pressed", String(isPressed));

/**
 * A key is named as by `event.key`, or as `Shift+Key`.
 * @type {(on: HTMLElement, actions: Record<string, () => void>) => void}
 */
function onKeys(on, actions) {
  on.addEventListener("keydown", (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
