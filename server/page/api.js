// Calls the server, with the API key if there is one.
/* exported UNREACHABLE, setKey, authorization, call, get, explain, messageOf */

/** @typedef {{name: string, dtype: string, shape: number[]}} Tensor */
/** @typedef {Tensor & {bytes: number}} StoredTensor */
/** @typedef {{name: string, dtype: string, shape: number[] | null}} Port null is any rank */
/** @typedef {Record<"name" | "kind" | "revision", string> & Ports} Model */
/** @typedef {Record<"inputs" | "outputs", Port[]>} Ports */

// The page is the server's root, even where a proxy's prefix was typed without its last slash.
const ROOT = location.origin + location.pathname.replace(/\/$/, "");
const UNREACHABLE = "The server does not answer.";
const PATIENCE_MS = 10000;

let apiKey = withStorage(storage => storage.getItem(ROOT)) || "";

// An answer with another status than 200.
class Refusal extends Error {
    /** @param {number} status @param {string} body */
    constructor(status, body) {
        super(explain(status, body));
        this.status = status;
    }
}

/**
 * @template T
 * @param {(storage: Storage) => T} use
 * @returns {T | null} null if the browser blocks storage: the key then lasts until a reload
 */
function withStorage(use) {
    try {
        return use(sessionStorage);
    } catch {
        return null;
    }
}

/** @param {string} key empty to forget it @returns {void} */
function setKey(key) {
    apiKey = key;
    withStorage(storage => key ? storage.setItem(ROOT, key) : storage.removeItem(ROOT));
}

/** @returns {Record<string, string>} */
function authorization() {
    return apiKey ? {Authorization: `Bearer ${apiKey}`} : {};
}

/**
 * The server's own message, or just the status if something else has answered in its place.
 * @param {number} status @param {string} body @returns {string}
 */
function explain(status, body) {
    const fallback = `The answer has status ${status} and does not come from gemmd.`;
    try {
        const answer = JSON.parse(body);
        const error = answer.error ?? answer.status.error; // the latter is Qdrant's form
        return typeof error === "string" ? error : fallback;
    } catch {
        return fallback;
    }
}

/** @param {unknown} error what `call`, or reading its answer, threw @returns {string} */
function messageOf(error) {
    return error instanceof Refusal ? error.message : UNREACHABLE;
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function call(path, options) {
    const headers = authorization();
    const response = await fetch(ROOT + path, {...options, headers, cache: "no-store"});
    if (!response.ok) throw new Refusal(response.status, await response.text());
    return response;
}

/** @param {string} path @returns {Promise<Response>} */
function get(path) {
    // @ts-ignore: TypeScript 4.8 does not know AbortSignal.timeout.
    return call(path, {signal: AbortSignal.timeout(PATIENCE_MS)});
}
