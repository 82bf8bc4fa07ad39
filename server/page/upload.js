// Stores a dropped or chosen file, and shows how far it has come.
/* exported setUpUpload, updateStoreButton */

const SAMPLE = JSON.stringify({dtype: "fp16", data: [[1, 2, 3], [4, 5, 6]]});
// The browser does not say which it was.
const BROKEN_OFF = "The upload broke off: the server is gone, or the file is unreadable " +
    "(a folder, or changed since you chose it).";

const filePicker = typed("#file", HTMLInputElement);
const nameField = typed("#name", HTMLInputElement);
const storeButton = typed("#store", HTMLButtonElement);
const progressBar = typed("#progress", HTMLProgressElement);

/** @type {File | null} */
let chosenFile = null;
/** @type {XMLHttpRequest | null} fetch cannot report an upload's progress */
let transfer = null;

/** @returns {boolean} */
function isModelChosen() {
    return chosenFile !== null && /\.onnx$/i.test(chosenFile.name);
}

/** @returns {void} */
function updateStoreButton() {
    const name = nameField.value.trim();
    const isTaken =
        isModelChosen() ? storedModels.some(model => model.name === name) : storedNames.has(name);
    element("normalize-field").hidden = isModelChosen();
    storeButton.disabled = !chosenFile;
    say("store", isTaken ? "Replace" : "Store");
}

/** @param {string} fileName @returns {string} */
function suggestName(fileName) {
    const stem = fileName.replace(/\.[^.]*$/, "");
    return stem.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+|-$/g, "").slice(0, 128) || "tensor";
}

/** @param {FileList | null} files @returns {void} */
function chooseFile(files) {
    if (!files || files.length === 0) return;
    if (files.length > 1) {
        say("upload-status", `These are ${files.length} files. Drop one at a time.`, "error");
        return;
    }
    chosenFile = files[0];
    say("chosen", `${chosenFile.name} (${formatBytes(chosenFile.size)})`);
    say("upload-status", "");
    nameField.value = suggestName(chosenFile.name);
    nameField.focus();
    updateStoreButton();
}

/** @param {ProgressEvent} event @returns {void} */
function showProgress({loaded, total}) {
    progressBar.value = total ? loaded / total : 1;
    const sent = `Sent ${formatBytes(loaded)} of ${formatBytes(total)}`;
    say("upload-status", loaded < total ? sent : "Sent. The server is storing it.", "note");
}

/** @param {XMLHttpRequest} request @returns {void} */
function showStored({status, responseText}) {
    if (status !== 200) {
        say("upload-status", explain(status, responseText), "error");
        return;
    }
    /** @type {Model | StoredTensor & {tensors?: StoredTensor[]}} */
    const stored = JSON.parse(responseText);
    if ("inputs" in stored) {
        say("upload-status", `Stored the model ${stored.name}`, "");
        openModel(stored);
        return;
    }
    const content = stored.tensors ? `${stored.tensors.length} tensor(s)` : formatShape(stored);
    say("upload-status", `Stored ${stored.name}: ${content}`, "");
}

/** @param {XMLHttpRequest | null} request @returns {void} */
function setTransfer(request) {
    transfer = request;
    progressBar.value = 0;
    progressBar.hidden = element("cancel").hidden = !request;
}

/**
 * @param {"tensors" | "models"} space @param {string} name @param {string} query
 * @param {Blob | string} body @returns {void}
 */
function upload(space, name, query, body) {
    if (transfer) return;
    const request = new XMLHttpRequest();
    request.open("PUT", `${ROOT}/v1/${space}/${encodeURIComponent(name)}?${query}`);
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.upload.onprogress = showProgress;
    request.onload = () => showStored(request);
    request.onabort = () => say("upload-status", "Cancelled.", "");
    request.onerror = () => say("upload-status", BROKEN_OFF, "error");
    request.onloadend = () => setTransfer(null);
    setTransfer(request);
    say("upload-status", "Sending", "note");
    request.send(body);
}

/**
 * The whole page takes a drop, since a near miss would make the browser leave for the file.
 * @param {DragEvent} event @returns {void}
 */
function onDrag(event) {
    if (!event.dataTransfer || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element("drop").classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") chooseFile(event.dataTransfer.files);
}

/** @returns {void} */
function setUpUpload() {
    document.ondragover = document.ondragleave = document.ondrop = onDrag;
    filePicker.onchange = () => {
        chooseFile(filePicker.files);
        filePicker.value = ""; // so that the same file can be chosen again once it has changed
    };
    nameField.oninput = updateStoreButton;
    element("upload-form").onsubmit = event => {
        event.preventDefault();
        const query = [typed("#conversion", HTMLSelectElement).value];
        const space = isModelChosen() ? "models" : "tensors";
        if (space === "tensors" && typed("#normalize", HTMLInputElement).checked) {
            query.push("normalize=l2");
        }
        const name = nameField.value.trim();
        if (chosenFile) upload(space, name, query.filter(Boolean).join("&"), chosenFile);
    };
    element("cancel").onclick = () => transfer && transfer.abort();
    element("sample").onclick = () => upload("tensors", "sample", "", SAMPLE);
}
