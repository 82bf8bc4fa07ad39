// Elements and numbers for the other scripts. Text enters the page only as text nodes.
/* exported element, typed, create, say, round, formatBytes, formatSeconds, formatShape, reading */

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
 * @param {string} id @param {string} text @param {string} [className] @returns {void}
 */
function say(id, text, className) {
    const target = element(id);
    if (target.textContent !== text) target.textContent = text;
    if (className !== undefined) target.className = className;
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

/** @param {Tensor} tensor @returns {string} */
function formatShape({dtype, shape}) {
    return `${dtype} [${shape.join(",\u00a0")}]`;
}
