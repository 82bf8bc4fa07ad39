"""/openapi.json is valid, matches the server, and bounds what the server answers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest

from loadtest.service import HOST, PATIENCE_SECONDS
from tests.interop.programs import ROOT
from tests.interop.text_models import one_of_each_kind

METHODS = ("put", "post", "get", "delete")


@pytest.fixture(scope="module")
def text_models(tmp_path_factory):
    return one_of_each_kind(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def server(serve, text_models):
    """For the tests that change nothing."""
    with serve(*text_models) as gemmd:
        gemmd.store("index", [[1]])
        gemmd.call("PUT", "/v1/models/search", {"steps": [{"op": "top_k", "k": 1}]})
        yield gemmd


@pytest.fixture(scope="module")
def api(server):
    return server.call("GET", "/openapi.json")


def follow(api, node):
    """What the node refers to, or itself."""
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return api["components"][kind][name]


def operations(api):
    """(method, path, operation, its parameters), in the order of the document."""
    for path, reference in api["paths"].items():
        item = follow(api, reference)
        for method in filter(item.__contains__, METHODS):
            parameters = item.get("parameters", []) + item[method].get("parameters", [])
            yield method.upper(), path, item[method], [follow(api, each) for each in parameters]


def example_path(path, parameters):
    path = path.format(**{each["name"]: each.get("example") for each in parameters})
    return "/info?model=embedder" if path == "/info" else path


def examples_of(holder):
    examples = holder.get("content", {}).get("application/json", {}).get("examples", {})
    return {name: example["value"] for name, example in examples.items()}


def check_against(api, holder, value):
    schema = holder["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator({**schema, "components": api["components"]}).validate(value)


def test_it_is_valid(api, server):
    openapi_spec_validator.validate(api)
    assert '"@' not in json.dumps(api)
    assert api["info"]["version"] == server.call("GET", "/v1/info")["version"]
    for schema in api["components"]["schemas"].values():
        for example in schema.get("examples", []):
            check_against(api, {"content": {"application/json": {"schema": schema}}}, example)


def test_it_has_the_routes_of_the_table(api):
    source = (ROOT / "server/routes/routes.c").read_text()
    table = {}
    for method, path, rest in re.findall(r'\{"([A-Z]+)", "([^"]+)",([^}]*)\}', source):
        versioned = path.replace("/v2/models/{name}", "/v2/models/{name}/versions/1")
        table[method, path] = table[method, versioned] = "NEEDS_NOTHING" in rest
    for method, path in re.findall(r'QDRANT\("([A-Z]+)", "([^"]*)"', source):
        table[method, f"/collections{path}"] = False
    assert {(m, path): each.get("security") == [] for m, path, each, _ in operations(api)} == table


def test_each_error_code_stands_under_its_status(api):
    source = (ROOT / "server/transport/record.c").read_text()
    sent = {(code.lower(), status) for code, status in re.findall(r"ERROR_(\w+)] = (\d+)", source)}
    described = {
        (code, status)
        for status, response in api["components"]["responses"].items()
        for code in re.findall(r"`(\w+)`:", response["description"])
    }
    assert described == sent - {("none", "200")}
    codes = api["components"]["schemas"]["Error"]["properties"]["code"]["enum"]
    assert set(codes) == {code for code, _ in described}


def properties(api, schema):
    inherited = properties(api, follow(api, schema)) if "$ref" in schema else {}
    return inherited | schema.get("properties", {})


def message_of(refusal):
    """In any dialect."""
    error = refusal.get("error", refusal)
    return error if isinstance(error, str) else error["message"]


def choices(server, method, path, document):
    """What the server lists when it refuses the "?" in a request."""
    message = message_of(server.call(method, path, document, expect=400))
    return set(re.search(r"(?:\(|use one )of (.*?)\)?$", message)[1].split(", "))


STRAY = {"?": 1}


@pytest.mark.parametrize(
    ("schemas", "path", "document"),
    [
        ("MatmulJob", "/v1/matmul", STRAY),
        ("CastJob", "/v1/cast", STRAY),
        ("RunJob", "/v1/run", STRAY),
        ("InlineTensor StoredTensor", "/v1/cast", {"x": STRAY, "to": "fp16"}),
        ("Format", "/v1/cast", {"x": 1, "to": STRAY}),
        ("EarlierResult", "/v1/matmul", {"a": 1, "b": 1, "c": {"var": "input", **STRAY}}),
        ("TopK", "/v1/run", {"x": 1, "model": "search", "top_k": STRAY}),
        ("Model", "/v1/models/new", STRAY),
        ("EmbeddingsRequest", "/v1/embeddings", STRAY),
        ("DocumentsRequest", "/v1/rerank", STRAY),
        ("EmbedRequest", "/embed", STRAY),
        ("RerankRequest", "/rerank", STRAY),
        ("PredictRequest", "/predict?model=classifier", STRAY),
        ("SimilarityRequest", "/similarity", STRAY),
        ("TokenizeRequest", "/tokenize?model=embedder", STRAY),
        ("Port", "/v1/models/new", {"steps": [], "input": STRAY}),
    ],
)
def test_an_object_has_the_fields_that_the_server_takes(api, server, schemas, path, document):
    known = api["components"]["schemas"]
    described = {field for name in schemas.split() for field in properties(api, known[name])}
    assert described == choices(server, "PUT" if "models" in path else "POST", path, document)


def test_steps_have_the_ops_and_fields_that_the_server_takes(api, server):
    def taken(step):
        return choices(server, "POST", "/v1/run", {"x": 1, "steps": [step]})

    forms = [properties(api, form) for form in api["components"]["schemas"]["Step"]["oneOf"]]
    described = {op: set(fields) for fields in forms for op in fields["op"]["enum"]}
    assert described == {op: taken({"op": op, **STRAY}) for op in taken({"op": "?"})}


def test_options_have_the_values_that_the_server_takes(api, server):
    schemas = api["components"]["schemas"]
    options = {**schemas["Job"]["properties"], "to": schemas["DType"]}
    for name in ("to", "encoding", "precision", "device"):
        taken = choices(server, "POST", "/v1/matmul", {"a": 1, "b": 1, name: "?"})
        assert set(follow(api, options[name])["enum"]) == taken


def test_queries_have_the_parameters_that_the_server_takes(api, server):
    for method, path, _, parameters in operations(api):
        if path.startswith("/v1/") and path != "/v1/info":
            target = example_path(path, parameters) + "?stray=1"
            message = message_of(server.call(method, target, expect=400))
            taken = set(message.partition("this route takes ")[2].split(", ")) - {"none"}
            assert {each["name"] for each in parameters if each["in"] == "query"} == taken, path


def test_kserve_requests_have_the_fields_that_the_server_reads(api):
    """It passes over unknown ones, so only its source can tell."""

    def nested(schema):
        for name, inner in properties(api, schema.get("items", schema)).items():
            yield name
            yield from nested(inner)

    described = {
        field
        for _, path, operation, _ in operations(api)
        if "KServe" in operation["tags"] and "requestBody" in operation
        for field in nested(operation["requestBody"]["content"]["application/json"]["schema"])
    }
    source = "".join(file.read_text() for file in (ROOT / "proto/kserve").iterdir())
    read = set(re.findall(r'field_(?:member|require)\([^,"]+, "(\w+)"', source))
    assert described == read - {"shared_memory_region"}  # read only to be refused


def turn(entry):
    """Storing comes first, and then using, loading, unloading and deleting."""
    method, path = entry[:2]
    if method == "DELETE":
        return 4 if "models" in path else 5
    return 0 if method == "PUT" else 3 if path.endswith("load") else 1


def test_the_examples_work(api, start, text_models):
    gemmd = start(*text_models)
    for method, path, operation, parameters in sorted(operations(api), key=turn):
        request = operation.get("requestBody")
        response = follow(api, operation["responses"]["200"])
        examples = examples_of(request) if request else {None: None}
        assert examples, path
        for name, example in examples.items():
            body = None
            if request:
                check_against(api, request, example)
                body = json.dumps(example).encode()
            answer = gemmd.send(method, example_path(path, parameters), body)
            assert answer.headers.get_content_type() in response["content"]
            if "application/json" in response["content"]:
                assert answer.body.endswith(b"\n"), path
                check_against(api, response, answer.json())
                actual = answer.json()
                if path == "/v2/repository/index":  # its example knows nothing of the text models
                    actual = [model for model in actual if model["name"] == "search"]
                assert actual == examples_of(response).get(name, actual)


CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,allow_header_conformance"
)


def test_schemathesis_finds_nothing(api, start, text_models, tmp_path, monkeypatch):
    """For a longer search, set SCHEMATHESIS_SEED and SCHEMATHESIS_EXAMPLES."""
    gemmd = start("--max-result", "1M", *text_models)
    for name in ("index", "growing"):
        gemmd.store(name, [[1, 0], [0, 1], [0.6, 0.8]])
    gemmd.call("PUT", "/v1/models/search", {"steps": [{"op": "top_k", "k": 2}]})
    gemmd.call("PUT", "/collections/notes", {"vectors": {"size": 2, "distance": "Dot"}})
    gemmd.close()  # or the server would, during a long search
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("--config-file", Path(__file__).with_name("schemathesis.toml")),
        *("run", f"http://{HOST}:{gemmd.port}/openapi.json", "--checks", CHECKS),
        *("--seed", os.environ.get("SCHEMATHESIS_SEED", "1")),
        *("--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "10")),
    ]
    monkeypatch.setenv("SCHEMATHESIS_HOOKS", "tests.interop.schemathesis_hooks")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=10 * PATIENCE_SECONDS
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    metrics = gemmd.send("GET", "/metrics").body.decode()
    served = set(re.findall(r'requests_total\{route="([^"]+)",status="200"\} [1-9]', metrics))
    assert served >= {path for path in api["paths"] if "/versions/" not in path}
