// Requests to try: some that always work, and one for each stored matrix and model.
/* exported EXAMPLES, tensorExample, modelExample, countInputs, jobOfOnes */

/** @typedef {{title: string, route: string, body: Record<string, unknown>}} Example */

const MAX_EXAMPLE_VALUES = 65536;

/** @type {Example[]} */
const EXAMPLES = [
    {
        title: "Multiply two matrices",
        route: "/v1/matmul",
        body: {a: [[1, 2], [3, 4]], b: [[5, 6], [7, 8]]},
    },
    {
        title: "Multiply int8 exactly",
        route: "/v1/matmul",
        body: {a: {dtype: "int8", data: [[127, -128]]}, b: {dtype: "int8", data: [[127], [-128]]}},
    },
    {
        title: "Quantise to int8",
        route: "/v1/cast",
        body: {x: [[0.5, -1, 0.25]], to: {dtype: "int8", scale: "auto"}},
    },
    {
        title: "A layer, softmax and the top two",
        route: "/v1/run",
        body: {
            x: [[1, 2]],
            steps: [
                {op: "matmul", b: [[1, 0, 2], [0, 1, 1]]},
                {op: "softmax"},
                {op: "top_k", k: 2},
            ],
        },
    },
];

/**
 * A row of ones meets the matrix's shorter side, which keeps the body short.
 * @param {Tensor} tensor @returns {Example | null}
 */
function tensorExample({name, shape}) {
    const width = Math.min(...shape);
    if (shape.length !== 2 || width > MAX_EXAMPLE_VALUES) return null;
    return {
        title: `Multiply by the stored ${name}`,
        route: "/v1/matmul",
        get body() {
            return {b: {ref: name}, trans_b: width < shape[0], a: [Array(width).fill(1)]};
        },
    };
}

/** @param {Port} port @param {number} size of each open axis @returns {[number[], number]} */
function fillShape({shape}, size) {
    const filled = (shape || [-1]).map(given => given < 0 ? size : given);
    return [filled, filled.reduce((count, each) => count * each, 1)];
}

/** @param {Model} model @param {number} size of each open axis @returns {number} their values */
function countInputs({inputs}, size) {
    return inputs.reduce((count, port) => count + fillShape(port, size)[1], 0);
}

/** @param {Model} model @param {number} size of each open axis @returns {Example["body"]} */
function jobOfOnes({name, inputs, outputs, kind}, size) {
    const tensors = Object.fromEntries(inputs.map(port => {
        const [shape, count] = fillShape(port, size);
        const data = Array(count).fill(port.dtype === "bool" || 1);
        return [port.name, {dtype: port.dtype, shape, data}];
    }));
    const isSimple = kind === "steps" || inputs.length === 1 && outputs.length === 1;
    return isSimple ? {model: name, x: tensors[inputs[0].name]} : {model: name, inputs: tensors};
}

/** @param {Model} model @returns {Example | null} */
function modelExample(model) {
    if (model.kind === "text" || countInputs(model, 1) > MAX_EXAMPLE_VALUES) return null;
    return {
        title: `Run the model ${model.name}`,
        route: "/v1/run",
        get body() {
            return jobOfOnes(model, 1);
        },
    };
}
