// Starts the page, and keeps it up to date through restarts, outages and changes of key.

const POLL_MS = 1000;

const keyField = typed("#key", HTMLInputElement);

/** @type {Metrics | null} the last reading that the page has caught up with */
let known = null;
let isUnbroken = false; // no pause or outage since `known`, so rates from it mean something
let isPolling = false;
let pollTimer = 0;
let liveText = "Live";

/** @returns {Promise<void>} */
async function refreshInfo() {
    /** @type {{version: string, cpu: string, threads: number, isa: string, devices: string[]}} */
    const {version, cpu, threads, isa, devices} = await (await get("/v1/info")).json();
    const facts = {version, cpu, threads: String(threads), isa, devices: devices.join(", ")};
    for (const [id, text] of Object.entries(facts)) say(id, text);
}

/** @returns {Promise<void>} */
async function refresh() {
    const metrics = readMetrics(await (await get("/metrics")).text());
    const restarted = known !== null && hasRestarted(known, metrics);
    if (!known || restarted) await refreshInfo();
    if (!known || restarted || metrics.changes !== known.changes) await refreshStored();
    updateStoreButton();
    say("memory", `${formatBytes(metrics.memory)} of ${formatBytes(metrics.memoryLimit)}`);
    const before = isUnbroken && !restarted ? known : null;
    plot(before ? {load: loadBetween(before, metrics)} : {restarted});
    showTraffic(before, metrics);
    known = metrics;
    isUnbroken = !document.hidden;

    if (restarted) liveText = `Live, restarted at ${new Date().toLocaleTimeString()}`;
    say("status", liveText, "live");
    say("trouble", "");
    element("main").hidden = false;
    element("forget-key").hidden = !apiKey;
}

/** @param {string} complaint the server's, about the key that was tried @returns {void} */
function askForKey(complaint) {
    say("status", "Locked", "");
    say("trouble", apiKey ? complaint : "");
    setKey("");
    element("main").hidden = element("forget-key").hidden = true;
    element("key-form").hidden = false;
    keyField.focus();
}

/** @returns {Promise<void>} */
async function poll() {
    clearTimeout(pollTimer);
    if (document.hidden) isUnbroken = false;
    if (isPolling || document.hidden || !element("key-form").hidden) return;
    isPolling = true;
    try {
        await refresh();
    } catch (error) {
        isUnbroken = false;
        if (error instanceof Refusal && error.status === 401) {
            askForKey(error.message);
        } else if (error instanceof Refusal && error.status === 403 && apiKey) {
            askForKey(`This page needs a key of the role admin. The server says: ${error.message}`);
        } else {
            say("status", "Down, trying again", "");
            say("trouble", messageOf(error));
            plot({down: true});
        }
    }
    isPolling = false;
    pollTimer = setTimeout(poll, POLL_MS);
}

/** @returns {void} */
function setUpKey() {
    element("key-form").onsubmit = event => {
        event.preventDefault();
        setKey(keyField.value.trim());
        keyField.value = "";
        element("key-form").hidden = true;
        showCurl();
        poll();
    };
    element("forget-key").onclick = () => {
        setKey("");
        location.reload();
    };
}

typed("#openapi", HTMLAnchorElement).href = `${ROOT}/openapi.json`;
setUpKey();
setUpPlots();
setUpRequest();
setUpUpload();
setUpDetails();
document.addEventListener("visibilitychange", poll);
poll();
