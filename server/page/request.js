// The request to try: its editor, its answer with the timings, and the same call as curl.
/* exported setUpRequest, offerExamples, tryExample, showCurl */

const SHOWN_CHARACTERS = 8000;
const STRING_OR_MARK = /("(?:[^"\\]|\\.)*")|[,:]/g;
// Linux takes 128 KiB in one argument, and a UTF-16 unit is up to three bytes.
const MAX_ARGUMENT_LENGTH = 40000;

const exampleMenu = typed("#example", HTMLSelectElement);
const routeMenu = typed("#route", HTMLSelectElement);
const bodyEditor = typed("#body", HTMLTextAreaElement);

let offered = EXAMPLES;
let pendingRequest = new AbortController();

/** @param {string} text @returns {string} one word for a POSIX shell */
function shellQuote(text) {
    return `'${text.replaceAll("'", "'\\''")}'`;
}

/** @returns {void} */
function showCurl() {
    const body = shellQuote(bodyEditor.value);
    const lines = [`curl ${shellQuote(ROOT + routeMenu.value)}`];
    if (apiKey) lines.push('-H "Authorization: Bearer $API_KEY"');
    const isLong = body.length > MAX_ARGUMENT_LENGTH;
    // Unlike -d, --data-raw reads no file when the body starts with @.
    lines.push(isLong ? "--data-binary @-" : `--data-raw ${body}`);
    say("curl", (isLong ? `printf %s ${body} |\n` : "") + lines.join(" \\\n  "));
    say("copy", "Copy");
}

/** @returns {Promise<void>} */
async function copyCurl() {
    try {
        await navigator.clipboard.writeText(element("curl").textContent || "");
        say("copy", "Copied");
    } catch {
        // Browsers keep the clipboard from plain HTTP beyond localhost.
        /** @type {Selection} */ (getSelection()).selectAllChildren(element("curl"));
        say("copy", "Selected: now copy it");
    }
}

/** @param {string} title @returns {void} */
function selectExample(title) {
    exampleMenu.selectedIndex = offered.findIndex(example => example.title === title);
}

/** @param {Example[]} stored those that use stored tensors and models @returns {void} */
function offerExamples(stored) {
    const chosen = offered[exampleMenu.selectedIndex];
    offered = [...EXAMPLES, ...stored];
    exampleMenu.replaceChildren(...offered.map(({title}) => new Option(title)));
    if (stored.length === 0) {
        exampleMenu.add(Object.assign(
            new Option("Multiply by a stored matrix (store one first)"), {disabled: true}));
    }
    selectExample(chosen ? chosen.title : "");
}

/** @param {Example} example @returns {void} */
function loadExample({title, route, body}) {
    const fields = Object.entries(body).map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
    bodyEditor.value = `{${fields.join(",\n ")}}`;
    routeMenu.value = route;
    selectExample(title);
    pendingRequest.abort();
    element("outcome").hidden = true;
    showCurl();
}

/** @param {Example} example @returns {void} */
function tryExample(example) {
    loadExample(example);
    element("send").focus();
    sendRequest();
}

/**
 * Stops the download once there is more than can be shown: a result may be a gigabyte.
 * @param {Response} response @returns {Promise<string>}
 */
async function readStart({body}) {
    if (!body) return "";
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    while (text.length <= SHOWN_CHARACTERS) {
        const {done, value} = await reader.read();
        if (done) return text;
        text += value;
    }
    await reader.cancel();
    return text;
}

/**
 * The timings come from the header, because those in the body stand after the result.
 * @param {string} header Server-Timing @returns {void}
 */
function showTiming(header) {
    const phases = [...header.matchAll(/\b(decode|queue|compute|encode|total);dur=([\d.]+)/g)].map(
        ([, name, milliseconds]) => ({name, seconds: Number(milliseconds) / 1000}));
    element("timing").hidden = phases.length === 0;
    element("timing-legend").replaceChildren(...phases.map(({name, seconds}) =>
        reading(name, formatSeconds(seconds), name === "total" ? "" : name)));
    element("timing-bar").replaceChildren(...phases.filter(({name}) => name !== "total").map(
        ({name, seconds}) => {
            const part = Object.assign(create("span"), {className: name});
            part.style.flexGrow = String(seconds * 1e9);
            return part;
        }));
}

/**
 * The text is never parsed, which would round 64-bit integers. It only gains white space.
 * @param {string} text @param {Headers} headers @returns {void}
 */
function showAnswer(text, headers) {
    const shown = text.slice(0, SHOWN_CHARACTERS);
    const spaced = shown.replace(STRING_OR_MARK, (mark, string) => string || `${mark} `);
    say("answer", spaced.replace(/ (?="(indices|device|batch|timing)":)/g, "\n "), "");
    const size = Number(headers.get("Content-Length"));
    const whole = size > shown.length ? formatBytes(size) : "the answer";
    say("cut", shown === text ? "" : `This is only the start of ${whole}. curl gets all of it.`);
    showTiming(headers.get("Server-Timing") || "");
}

/** @returns {Promise<void>} */
async function sendRequest() {
    pendingRequest.abort();
    pendingRequest = new AbortController();
    const {signal} = pendingRequest;
    showAnswer("", new Headers());
    say("verdict", "waiting");
    element("outcome").hidden = false;
    const start = performance.now();
    try {
        const response = await call(
            routeMenu.value, {method: "POST", body: bodyEditor.value, signal});
        showAnswer(await readStart(response), response.headers);
        const seconds = (performance.now() - start) / 1000;
        say("verdict", `status 200, back in ${formatSeconds(seconds)}`);
    } catch (error) {
        if (signal.aborted) return;
        say("verdict", error instanceof Refusal ? `status ${error.status}` : "none");
        say("answer", messageOf(error), "error");
    }
}

/** @returns {void} */
function setUpRequest() {
    offerExamples([]);
    loadExample(EXAMPLES[0]);
    exampleMenu.onchange = () => loadExample(offered[exampleMenu.selectedIndex]);
    routeMenu.onchange = bodyEditor.oninput = showCurl;
    bodyEditor.onkeydown = event => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) sendRequest();
    };
    element("request-form").onsubmit = event => {
        event.preventDefault();
        sendRequest();
    };
    element("copy").onclick = copyCurl;
}
