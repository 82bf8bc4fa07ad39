// Lists the stored tensors, and fetches the models.
/* exported storedNames, storedModels, refreshStored */

/** @type {Set<string>} the names of tensors that an upload would replace */
let storedNames = new Set();
/** @type {Model[]} */
let storedModels = [];

/** @param {Example} example @returns {HTMLElement} */
function tryButton(example) {
    const button = create("button", "Try");
    button.setAttribute("aria-label", example.title);
    button.onclick = () => tryExample(example);
    return button;
}

/** @param {StoredTensor[]} tensors @returns {Example[]} those of the listed ones */
function showTensors(tensors) {
    const listed = tensors.slice(0, MAX_LISTED).map(
        tensor => ({tensor, example: tensorExample(tensor)}));
    element("tensors").replaceChildren(...listed.map(({tensor, example}) => {
        const about = `${formatShape(tensor)}, ${formatBytes(tensor.bytes)}`;
        const text = create("div", create("code", tensor.name), create("small", about));
        return create("li", text, example ? tryButton(example) : "");
    }));
    sayCount("tensors-count", listed.length, tensors.length);
    return listed.flatMap(({example}) => example || []);
}

/** @returns {Promise<void>} */
async function refreshStored() {
    /** @type {{tensors: StoredTensor[]}} */
    const {tensors} = await (await get("/v1/tensors")).json();
    storedModels = (await (await get("/v1/models")).json()).models;
    showModels(storedModels);
    offerExamples([
        ...showTensors(tensors),
        ...storedModels.slice(0, MAX_LISTED).flatMap(model => modelExample(model) || []),
    ]);
    storedNames = new Set(tensors.map(({name}) => name.split("/")[0]));
    element("sample").hidden = tensors.length > 0;
}
