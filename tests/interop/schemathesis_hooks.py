"""Steers Schemathesis's requests past the first checks, to where the work is done."""

import schemathesis

# Random names find nothing, and a deadline that passes would be a 5xx by design.
STRINGS = {"ref": "index", "model": "search", "var": "input", "from": "input"}
TEXT_MODELS = {"rerank": "reranker", "predict": "classifier"}  # else the embedder
DEADLINES = ("timeout_ms", "timeout")


def steer(value):
    if isinstance(value, list):
        return [steer(item) for item in value]
    if not isinstance(value, dict):
        return value
    steered = {key: steer(item) for key, item in value.items()}
    for key, item in value.items():
        if key in STRINGS and isinstance(item, str):
            steered[key] = STRINGS[key]
        elif key in DEADLINES and type(item) in (int, float) and item > 0:
            steered[key] = 0
    if "datatype" in steered and isinstance(steered.get("name"), str):
        steered["name"] = "input"
    return steered


@schemathesis.hook
def before_call(context, case, kwargs):
    case.body = steer(case.body)
    if "Text" in case.operation.tags and case.path != "/health":
        case.query["model"] = TEXT_MODELS.get(case.path.rpartition("/")[2], "embedder")
        if isinstance(case.body, dict):
            case.body.pop("model", None)
    if "collection" in case.path_parameters:
        is_whole = case.path.endswith("}") and case.method.upper() != "GET"
        case.path_parameters["collection"] = "spare" if is_whole else "notes"
        case.query.clear()
    # These describe a body that it cannot make.
    if case.media_type == "application/json":
        for header in ("Content-Encoding", "Inference-Header-Content-Length"):
            case.headers.pop(header, None)
    # What the jobs use is read often, and never changed.
    name = case.path_parameters.get("name")
    stored = "index" if "tensors" in case.path else "search"
    if name and case.path.endswith("rows"):
        case.path_parameters["name"] = "growing"
    elif name and (case.method.upper() == "GET" or case.path.endswith("infer")):
        case.path_parameters["name"] = stored if len(str(name)) % 4 else name
    elif name == stored:
        case.path_parameters["name"] = "spare"
