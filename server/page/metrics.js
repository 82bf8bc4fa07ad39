// Reads /metrics, and works out the load between two readings.
/* exported readMetrics, hasRestarted, loadBetween */

/**
 * @typedef {object} Metrics
 * @property {number} time in seconds, on the page's clock
 * @property {number} started
 * @property {number} memory
 * @property {number} memoryLimit
 * @property {number} served jobs
 * @property {number} failed jobs
 * @property {Map<number, number>} durations how many jobs took up to so many seconds
 * @property {number} rows
 * @property {number} batches
 * @property {string} changes differs when what is stored may have changed
 * @property {Map<string, Subject>} subjects by "KIND NAME"
 */

/**
 * A model or collection. Its values go by the end of their names, such as "requests_total".
 * @typedef {{kind: string, name: string, values: Record<string, number>}} Subject
 */

/**
 * A field is NaN where there was nothing to measure.
 * @typedef {Record<"served" | "failed" | "p50" | "p99" | "rows", number>} Load
 */

// Only jobs are load, so the page's own polling is none.
const JOB_ROUTE = new RegExp('route="[^"]*(/matmul|/cast|/run|[iI]nfer|/embed(dings)?|/rerank|' +
    '/predict|/similarity|/query(/batch)?)"');
const CHANGE_ROUTE = /route="\/(v1\/(tensors|models)|v2\/repository\/models)\/.*status="200"/;

/**
 * @param {{name: string, labels: string, value: number}[]} series
 * @returns {Map<string, Subject>}
 */
function readSubjects(series) {
    /** @type {Map<string, Subject>} */
    const subjects = new Map();
    for (const {name: family, labels, value} of series) {
        const [, kind, quoted] = /^\{(model|collection)=("(?:[^"\\]|\\.)*")\}$/.exec(labels) || [];
        if (!kind) continue;
        const name = JSON.parse(quoted); // a label's escapes are JSON's too
        const subject = subjects.get(`${kind} ${name}`) || {kind, name, values: {}};
        Object.assign(subject.values, {[family.slice(`gemmd_${kind}_`.length)]: value});
        subjects.set(`${kind} ${name}`, subject);
    }
    return subjects;
}

/** @param {string} text in Prometheus's format @returns {Metrics} */
function readMetrics(text) {
    const series = [...text.matchAll(/^(\w+)(\{.*\})? (\S+)$/gm)].map(
        ([, name, labels = "", value]) => ({name, labels, value: Number(value)}));
    /** @type {(name: string, ...patterns: RegExp[]) => typeof series} */
    const select = (name, ...patterns) => series.filter(
        one => one.name === name && patterns.every(pattern => pattern.test(one.labels)));
    /** @type {(name: string, ...patterns: RegExp[]) => number} */
    const sum = (...query) => select(...query).reduce((total, {value}) => total + value, 0);

    /** @type {Map<number, number>} */
    const durations = new Map();
    for (const {labels, value} of select("gemmd_request_duration_seconds_bucket", JOB_ROUTE)) {
        const bound = Number(labels.replace(/.*le="(.*?)".*/, "$1").replace("Inf", "Infinity"));
        durations.set(bound, (durations.get(bound) || 0) + value);
    }
    return {
        time: performance.now() / 1000,
        started: sum("process_start_time_seconds"),
        memory: sum("gemmd_memory_bytes"),
        memoryLimit: sum("gemmd_memory_limit_bytes"),
        served: sum("gemmd_requests_total", JOB_ROUTE, /status="200"/),
        failed: sum("gemmd_requests_total", JOB_ROUTE, /status="(?!200)/),
        durations,
        rows: sum("gemmd_batch_rows_sum"),
        batches: sum("gemmd_batch_rows_count"),
        changes: [
            sum("gemmd_requests_total", CHANGE_ROUTE),
            sum("gemmd_stored_bytes"),
            ...select("gemmd_model_info").map(({labels}) => labels),
        ].join(),
        subjects: readSubjects(series),
    };
}

/** @param {Metrics} before @param {Metrics} after @returns {boolean} */
function hasRestarted(before, after) {
    return after.started !== before.started || after.served < before.served;
}

/**
 * Interpolates within a bucket, as Prometheus does.
 * @param {number} share @param {Metrics} before @param {Metrics} after @returns {number}
 */
function quantile(share, before, after) {
    /** @type {(bound: number) => number} */
    const upTo = bound => (after.durations.get(bound) || 0) - (before.durations.get(bound) || 0);
    const rank = share * upTo(Infinity);
    let lower = 0;
    for (const bound of after.durations.keys()) {
        if (rank > 0 && upTo(bound) >= rank) {
            if (bound === Infinity) return lower;
            return lower + (bound - lower) * (rank - upTo(lower)) / (upTo(bound) - upTo(lower));
        }
        lower = bound;
    }
    return NaN;
}

/** @param {Metrics} before @param {Metrics} after @returns {Load} */
function loadBetween(before, after) {
    const seconds = after.time - before.time;
    return {
        served: (after.served - before.served) / seconds,
        failed: (after.failed - before.failed) / seconds,
        p50: quantile(0.5, before, after),
        p99: quantile(0.99, before, after),
        rows: (after.rows - before.rows) / (after.batches - before.batches),
    };
}
