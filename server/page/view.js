// Elements and numbers for the other scripts. Text enters the page only as text nodes.
/* exported MAX_LISTED, element, typed, create, setText, say, sayCount, fillTable, reading */
/* exported round, formatBytes, formatSeconds, formatShape */

const MAX_LISTED = 500;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [parent]
 * @returns {T}
 */
function typed(selector, type, parent = document) {
    const found = parent.querySelector(selector);
    if (!(found instanceof type)) throw new TypeError(`${selector} is no ${type.name}`);
    return found;
}

/** @param {string} id @returns {HTMLElement} */
function element(id) {
    return typed(`#${id}`, HTMLElement);
}

/** @param {string} tag @param {...(Node | string)} children @returns {HTMLElement} */
function create(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
}

/**
 * Leaves the same text alone, so that a selection stays and a screen reader keeps quiet.
 * @param {HTMLElement} target @param {string} text @returns {void}
 */
function setText(target, text) {
    if (target.textContent !== text) target.textContent = text;
}

/** @param {string} id @param {string} text @param {string} [className] @returns {void} */
function say(id, text, className) {
    setText(element(id), text);
    if (className !== undefined) element(id).className = className;
}

/** @param {string} id @param {number} listed @param {number} all @returns {void} */
function sayCount(id, listed, all) {
    say(id, (listed < all ? `the first ${listed} of ` : "") + (all || "none stored"));
}

/**
 * Without rows, it leaves the element empty.
 * @param {string} id @param {string[]} columns @param {(Node | string)[][]} rows @returns {void}
 */
function fillTable(id, columns, rows) {
    /** @type {(tag: string, cells: (Node | string)[]) => HTMLElement} */
    const line = (tag, cells) => create("tr", ...cells.map(cell => create(tag, cell)));
    const body = create("tbody", ...rows.map(cells => line("td", cells)));
    const table = create("table", create("thead", line("th", columns)), body);
    element(id).replaceChildren(...rows.length > 0 ? [table] : []);
}

/**
 * An entry of a legend.
 * @param {string} label @param {string} value @param {string} [colour] @returns {HTMLElement}
 */
function reading(label, value, colour) {
    const entry = create("span", `${label} `, create("b", value));
    if (colour) entry.className = colour;
    return entry;
}

/** @param {number} value @returns {string} */
function round(value) {
    return value.toLocaleString("en", {maximumSignificantDigits: 3});
}

/** @param {number} value @param {string[]} units each 1,000 times the last @returns {string} */
function withUnit(value, [unit, ...larger]) {
    if (value >= 999.5 && larger.length > 0) return withUnit(value / 1000, larger);
    return `${round(value)}\u00a0${unit}`;
}

/** @param {number} bytes @returns {string} */
function formatBytes(bytes) {
    return withUnit(bytes, ["B", "kB", "MB", "GB", "TB"]);
}

/** @param {number} seconds @returns {string} */
function formatSeconds(seconds) {
    return withUnit(seconds * 1e6, ["µs", "ms", "s"]);
}

/** @param {{dtype: string, shape: (number | string)[] | null}} tensor @returns {string} */
function formatShape({dtype, shape}) {
    return shape ? `${dtype} [${shape.join(",\u00a0")}]` : `${dtype} of any rank`;
}
