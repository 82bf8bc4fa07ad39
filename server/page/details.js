// One model or collection: what it takes, its plan and where its time goes, and its deletion.
/* exported setUpDetails, openModel, openCollection, attempt, post */

/**
 * @typedef {object} Stage
 * @property {{op: string, origin: string, dtype: string, shape: (number | string)[]}[]} nodes
 * @property {string} [kernel]
 * @property {number} [time_us]
 */

const MAX_PLAN_STAGES = 5000;
const MAX_TIMED_VALUES = 1 << 22;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?[\d.]+(?:e[+-]?\d+)?/gi;

/** Aborted when the details are closed, or show something else. */
let showing = new AbortController();

/** @param {Response} response @returns {Promise<any>} with integers too long for us as strings */
async function readJson(response) {
    const quote = (/** @type {string} */ word) => /^-?\d{16,}$/.test(word) ? `"${word}"` : word;
    return JSON.parse((await response.text()).replace(STRING_OR_NUMBER, quote));
}

/** @param {string} path @returns {Promise<any>} */
async function fetchJson(path) {
    return readJson(await call(path, {signal: showing.signal}));
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
async function post(path, body) {
    const {signal} = showing;
    return readJson(await call(path, {method: "POST", body: JSON.stringify(body), signal}));
}

/** @param {() => Promise<void>} action whose failure the details tell @returns {Promise<void>} */
async function attempt(action) {
    const {signal} = showing;
    say("details-error", "");
    try {
        await action();
    } catch (error) {
        if (!signal.aborted) say("details-error", messageOf(error));
    }
}

/** @returns {void} */
function closeDetails() {
    showing.abort();
    showing = new AbortController();
    for (const id of ["details", "plan-part", "trial"]) element(id).hidden = true;
    for (const id of ["ports", "plan", "findings"]) fillTable(id, [], []);
}

/** @param {string} name @param {string} about @param {string} path @returns {void} */
function openDetails(name, about, path) {
    closeDetails();
    say("details-name", name);
    say("details-about", about);
    element("delete").onclick = () => attempt(async () => {
        if (!confirm(`Delete ${name}? This cannot be undone.`)) return;
        await call(path, {method: "DELETE", signal: showing.signal});
        closeDetails();
    });
    element("details").hidden = false;
    element("details").focus();
}

/** @param {Stage[]} stages @param {Stage[]} [timed] the same, from a profile @returns {void} */
function showPlan(stages, timed) {
    const total = (timed || []).reduce((sum, {time_us = 0}) => sum + time_us, 0);
    const rows = (timed || stages).slice(0, MAX_PLAN_STAGES).map(({nodes, time_us}, index) => {
        const last = nodes[nodes.length - 1];
        const cells = [
            create("code", nodes.map(({op}) => op).join(" + ")),
            create("small", nodes[0].origin),
            formatShape(last),
            stages[index]?.kernel || "",
        ];
        if (time_us === undefined) return cells;
        const share = Object.assign(create("meter"), {value: total ? time_us / total : 0});
        return [...cells, formatSeconds(time_us / 1e6), share];
    });
    const columns = ["Runs", "From", "Gives", "Kernel", ...timed ? ["Time", "Share"] : []];
    fillTable("plan", columns, rows);
    const part = rows.length < stages.length ? `the first ${rows.length} of ` : "";
    say("plan-about", `${part}${stages.length} stage(s)` +
        (timed ? `, ${formatSeconds(total / 1e6)} in all` : ""));
    element("plan-part").hidden = false;
}

/**
 * The first run warms the caches.
 * @param {Model} model @param {Stage[]} stages @returns {Promise<void>}
 */
async function timeModel(model, stages) {
    const size = typed("#open-size", HTMLInputElement).valueAsNumber;
    if (countInputs(model, size) > MAX_TIMED_VALUES) {
        say("details-error", "These inputs are too large for a page. Send your own to /v1/run, " +
            'with "profile": true.');
        return;
    }
    const job = {...jobOfOnes(model, size), encoding: "base64", profile: true};
    await post("/v1/run", job);
    showPlan(stages, (await post("/v1/run", job)).profile.stages);
}

/** @param {Model} model @returns {void} */
function openModel(model) {
    const path = `/v1/models/${encodeURIComponent(model.name)}`;
    openDetails(model.name, `${model.kind} model, revision ${model.revision}`, path);
    /** @type {(role: string, ports: Port[]) => (string | HTMLElement)[][]} */
    const rowsOf = (role, ports) =>
        ports.map(port => [role, create("code", port.name), formatShape(port)]);
    fillTable("ports", ["", "Name", "Type (-1 is any size)"],
        [...rowsOf("Input", model.inputs), ...rowsOf("Output", model.outputs)]);
    element("timing-form").hidden = model.kind === "text"; // /v1/run takes no text
    attempt(async () => {
        if (model.kind === "text") {
            const info = await fetchJson(`/info?model=${encodeURIComponent(model.name)}`);
            offerTextTrial(model.name, Object.keys(info.model_type)[0]);
        }
        /** @type {{stages: Stage[]}} */
        const {stages} = await fetchJson(`${path}/plan`);
        showPlan(stages);
        element("timing-form").onsubmit = event => {
            event.preventDefault();
            attempt(() => timeModel(model, stages));
        };
    });
}

/** @param {string} name @returns {void} */
function openCollection(name) {
    const path = `/collections/${encodeURIComponent(name)}`;
    openDetails(name, "collection", path);
    attempt(async () => {
        const {vectors} = (await fetchJson(path)).result.config.params;
        const using = typeof vectors.size === "number" ? undefined : Object.keys(vectors)[0];
        const {size, distance, datatype} = using === undefined ? vectors : vectors[using];
        say("details-about", `collection of ${datatype} [${size}], by ${distance}`);
        const fitting = storedModels.filter(({kind, inputs, outputs}) =>
            kind === "text" && inputs[0].shape?.length === 1 && outputs[0].shape?.[1] === size);
        if (fitting.length > 0) offerSearch(path, using, fitting.map(model => model.name));
        else say("details-about", `${element("details-about").textContent}. ` +
            `To search it here, load a model that embeds text in ${size} values.`);
    });
}

/** @returns {void} */
function setUpDetails() {
    element("close-details").onclick = closeDetails;
}
