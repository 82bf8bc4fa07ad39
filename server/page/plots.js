// Draws the last minute of load.
/* exported setUpPlots, plot */

/**
 * What one poll found. A moment without a load breaks the lines.
 * @typedef {{load?: Load, down?: boolean, restarted?: boolean}} Finding
 * @typedef {Finding & {time: number}} Moment
 * @typedef {{id: string, format: (value: number) => string, lines: [keyof Load, string][]}} Plot
 */

const WINDOW_SECONDS = 60; // the width of a plot's viewBox
const LINE_COLOURS = ["first", "second"];

/** @type {Plot[]} */
const PLOTS = [
    {
        id: "throughput",
        format: rate => `${round(rate)}/s`,
        lines: [["served", "jobs"], ["failed", "failed"]],
    },
    {id: "latency", format: formatSeconds, lines: [["p50", "median"], ["p99", "p99"]]},
    {id: "batch", format: round, lines: [["rows", "mean rows"]]},
];

/** @type {Moment[]} */
let moments = [];

/** @param {Moment | undefined} moment @param {keyof Load} field @returns {number} */
function valueAt(moment, field) {
    return moment && moment.load ? moment.load[field] : NaN;
}

/** @param {Moment} moment @returns {string} */
function positionOf({time}) {
    return (WINDOW_SECONDS + time - moments[moments.length - 1].time).toFixed(2);
}

/**
 * Each run starts with a short dash, so that a lone value shows.
 * @param {keyof Load} field @param {number} peak @returns {string}
 */
function trace(field, peak) {
    return moments.map((moment, index) => {
        const value = valueAt(moment, field);
        if (Number.isNaN(value)) return "";
        const point = `${positionOf(moment)} ${(1 - value / (peak || 1)).toFixed(3)}`;
        const starts = Number.isNaN(valueAt(moments[index - 1], field));
        return starts ? `M${point}m-0.3 0h0.3` : `L${point}`;
    }).join("");
}

/** @param {Plot} plot @returns {void} */
function draw({id, format, lines}) {
    const figure = element(id);
    /** @type {(name: string, path: string) => void} */
    const setPath = (name, path) =>
        typed(`path.${name}`, SVGElement, figure).setAttribute("d", path);
    const values = lines.flatMap(([field]) => moments.map(moment => valueAt(moment, field)));
    const peak = Math.max(0, ...values.filter(Number.isFinite));

    typed(".scale", HTMLElement, figure).textContent = peak ? `peak ${format(peak)}` : "no jobs";
    const legend = lines.map(([field, label], index) => {
        const latest = valueAt(moments[moments.length - 1], field);
        setPath(LINE_COLOURS[index], trace(field, peak));
        return reading(label, Number.isNaN(latest) ? "–" : format(latest), LINE_COLOURS[index]);
    });
    typed(".legend", HTMLElement, figure).replaceChildren(...legend);
    setPath("restarts", moments.map(
        moment => moment.restarted ? `M${positionOf(moment)} 0V1` : "").join(""));
    setPath("outages", moments.slice(1).map((moment, index) => moment.down
        ? `M${positionOf(moments[index])} 0V1H${positionOf(moment)}V0Z` : "").join(""));
}

/** @param {Finding} finding @returns {void} */
function plot(finding) {
    const time = performance.now() / 1000;
    moments = moments.filter(moment => moment.time > time - WINDOW_SECONDS);
    moments.push({...finding, time});
    PLOTS.forEach(draw);
}

/** @returns {void} */
function setUpPlots() {
    const template = typed("#plot", HTMLTemplateElement);
    for (const {id} of PLOTS) element(id).append(template.content.cloneNode(true));
}
