// Lists the stored tensors and models.
/* exported storedNames, refreshStored */

const MAX_LISTED = 500;

/** @type {Set<string>} the names that an upload would replace */
let storedNames = new Set();

/** @param {Example} example @returns {HTMLElement} */
function tryButton(example) {
    const button = create("button", "Try");
    button.setAttribute("aria-label", example.title);
    button.onclick = () => tryExample(example);
    return button;
}

/**
 * @template {{name: string}} T
 * @param {string} id
 * @param {T[]} items
 * @param {(item: T) => string} describe
 * @param {(item: T) => Example | null} exampleFor
 * @returns {Example[]} those of the listed items
 */
function showList(id, items, describe, exampleFor) {
    const listed = items.slice(0, MAX_LISTED).map(item => ({item, example: exampleFor(item)}));
    element(id).replaceChildren(...listed.map(({item, example}) => {
        const text = create("div", create("code", item.name), create("small", describe(item)));
        return create("li", text, example ? tryButton(example) : "");
    }));
    const part = listed.length < items.length ? `the first ${listed.length} of ` : "";
    say(`${id}-count`, part + (items.length || "none stored"));
    return listed.flatMap(({example}) => example || []);
}

/** @returns {Promise<void>} */
async function refreshStored() {
    /** @type {{tensors: StoredTensor[]}} */
    const {tensors} = await (await get("/v1/tensors")).json();
    /** @type {{models: Model[]}} */
    const {models} = await (await get("/v1/models")).json();

    /** @type {(tensor: StoredTensor) => string} */
    const describeTensor = tensor => `${formatShape(tensor)}, ${formatBytes(tensor.bytes)}`;
    /** @type {(model: Model) => string} */
    const describeModel = ({input, outputs}) =>
        `${formatShape(input)} → ${formatShape(outputs[0])}`;
    offerExamples([
        ...showList("tensors", tensors, describeTensor, tensorExample),
        ...showList("models", models, describeModel, modelExample),
    ]);
    storedNames = new Set(tensors.map(({name}) => name.split("/")[0]));
    element("sample").hidden = tensors.length > 0;
}
