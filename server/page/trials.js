// Tries a text model on the user's own sentences: similarity, reranking, labels and search.
/* exported offerTextTrial, offerSearch */

/**
 * @typedef {object} Trial
 * @property {string} action
 * @property {("query" | "texts" | "embedder")[]} fields
 * @property {(query: string, texts: string[]) => Promise<[string[], (string | Node)[][]]>} run
 *     gives the columns and rows of its findings
 */

const MAX_COMPARED = 20;
const SHOWN_PAYLOAD_CHARACTERS = 600;

/** @param {number} score @returns {string} */
function formatScore(score) {
    return score.toFixed(3);
}

/** @param {number[]} a @param {number[]} b both of length 1 @returns {HTMLElement} */
function similarityCell(a, b) {
    const cosine = a.reduce((sum, value, index) => sum + value * b[index], 0);
    const cell = Object.assign(create("span", formatScore(cosine)), {className: "heat"});
    cell.style.setProperty("--heat", `${Math.max(cosine, 0) * 45}%`);
    return cell;
}

/** @type {Record<string, (model: string) => Trial>} by the model's type in /info */
const TEXT_TRIALS = {
    embedding: model => ({
        action: "Compare",
        fields: ["texts"],
        async run(_, texts) {
            const inputs = texts.slice(0, MAX_COMPARED);
            /** @type {number[][]} */
            const vectors = await post("/embed", {model, inputs});
            const part = inputs.length < texts.length ? ` of the first ${inputs.length}` : "";
            return [
                [`Cosine similarity${part}`, ...inputs.map((text, row) => String(row + 1))],
                inputs.map((text, row) => [
                    `${row + 1}. ${text}`,
                    ...vectors.map(other => similarityCell(vectors[row], other)),
                ]),
            ];
        },
    }),
    reranker: model => ({
        action: "Rerank",
        fields: ["query", "texts"],
        async run(query, texts) {
            /** @type {{index: number, score: number}[]} */
            const ranked = await post("/rerank", {model, query, texts});
            const rows = ranked.map(({index, score}) => [texts[index], formatScore(score)]);
            return [["Text", "Score"], rows];
        },
    }),
    classifier: model => ({
        action: "Classify",
        fields: ["texts"],
        async run(_, texts) {
            /** @type {{label: string, score: number}[][]} */
            const found = await post("/predict", {model, inputs: texts.map(text => [text])});
            const rows = found.map(([{label, score}], row) =>
                [texts[row], label, formatScore(score)]);
            return [["Text", "Label", "Score"], rows];
        },
    }),
};

/** @param {Trial} trial @returns {void} */
function offerTrial({action, fields, run}) {
    for (const field of /** @type {const} */ (["query", "texts", "embedder"])) {
        element(`${field}-field`).hidden = !fields.includes(field);
    }
    say("try", action);
    element("trial").hidden = false;
    element("trial").onsubmit = event => {
        event.preventDefault();
        const lines = typed("#texts", HTMLTextAreaElement).value.split("\n");
        const query = typed("#query", HTMLInputElement).value;
        fillTable("findings", [], []);
        attempt(async () =>
            fillTable("findings", ...await run(query, lines.filter(line => line.trim()))));
    };
}

/** @param {string} model @param {string} type @returns {void} */
function offerTextTrial(model, type) {
    offerTrial(TEXT_TRIALS[type](model));
}

/**
 * @param {string} path the collection's
 * @param {string | undefined} using the name of its vector
 * @param {string[]} models that embed text at its width
 * @returns {void}
 */
function offerSearch(path, using, models) {
    const menu = typed("#embedder", HTMLSelectElement);
    menu.replaceChildren(...models.map(name => new Option(name)));
    offerTrial({
        action: "Search",
        fields: ["query", "embedder"],
        async run(text) {
            const request = {query: {text, model: menu.value}, using, with_payload: true};
            /** @type {{id: number | string, score: number, payload: object}[]} */
            const points = (await post(`${path}/points/query`, request)).result.points;
            return [["Id", "Payload", "Score"], points.map(({id, score, payload}) => [
                String(id),
                create("code", JSON.stringify(payload).slice(0, SHOWN_PAYLOAD_CHARACTERS)),
                formatScore(score),
            ])];
        },
    });
}
