// Lists the models and collections, with the traffic of each.
/* exported showModels, showTraffic */

const TRAFFIC_COLUMNS = ["Requests/s", "Requests", "Errors", "Mean latency", "Memory"];

/** @type {Map<string, HTMLElement[]>} the cells of each listed subject, by the key of Metrics */
const trafficCells = new Map();
let listedCollections = "";

/** @param {Port[]} ports @returns {string} */
function describePorts(ports) {
    const more = ports.length > 1 ? ` and ${ports.length - 1} more` : "";
    return ports.length > 0 ? formatShape(ports[0]) + more : "nothing";
}

/**
 * @param {"model" | "collection"} kind
 * @param {{name: string, about: string, open: () => void}[]} subjects
 * @returns {void}
 */
function showSubjects(kind, subjects) {
    for (const key of trafficCells.keys()) if (key.startsWith(kind)) trafficCells.delete(key);
    const rows = subjects.slice(0, MAX_LISTED).map(({name, about, open}) => {
        const link = Object.assign(create("button", name), {className: "link", onclick: open});
        const cells = [create("small", about), ...TRAFFIC_COLUMNS.map(() => create("span"))];
        trafficCells.set(`${kind} ${name}`, cells);
        return [link, ...cells];
    });
    fillTable(`${kind}s`, ["Name", "", ...TRAFFIC_COLUMNS], rows);
    sayCount(`${kind}s-count`, rows.length, subjects.length);
}

/** @param {Model[]} models @returns {void} */
function showModels(models) {
    showSubjects("model", models.map(model => ({
        name: model.name,
        about: `${describePorts(model.inputs)} → ${describePorts(model.outputs)}`,
        open: () => openModel(model),
    })));
}

/** @param {Metrics | null} before null if rates cannot be told @param {Metrics} after */
function showTraffic(before, after) {
    const collections = [...after.subjects.values()].filter(({kind}) => kind === "collection");
    const names = JSON.stringify(collections.map(({name}) => name));
    if (names !== listedCollections) {
        showSubjects("collection",
            collections.map(({name}) => ({name, about: "", open: () => openCollection(name)})));
    }
    listedCollections = names;

    for (const [key, [about, ...cells]] of trafficCells) {
        const now = after.subjects.get(key);
        if (!now) continue;
        const {values} = now;
        const earlier = before?.subjects.get(key)?.values.requests_total;
        const rate = before && earlier !== undefined && earlier <= values.requests_total
            ? round((values.requests_total - earlier) / (after.time - before.time)) : "–";
        const latency = values.request_duration_seconds_sum / values.requests_total;
        const texts = [
            rate,
            values.requests_total.toLocaleString("en"),
            (values.client_errors_total + values.server_errors_total).toLocaleString("en"),
            Number.isNaN(latency) ? "–" : formatSeconds(latency),
            formatBytes(values.memory_bytes),
        ];
        texts.forEach((text, column) => setText(cells[column], text));
        if ("points" in values) setText(about, `${values.points.toLocaleString("en")} points`);
    }
}
