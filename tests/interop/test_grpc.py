"""gRPC with its real clients: Triton's, and grpcio with the health and reflection services."""

import asyncio
import json
import os
import queue
import signal
from contextlib import closing

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
import tritonclient.http as triton_http
from google.protobuf import descriptor_pool, json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tritonclient.grpc import service_pb2 as pb
from tritonclient.utils import np_to_triton_dtype

from loadtest.service import HOST, PATIENCE_SECONDS, npy
from tests.interop import served_models, text_models
from tests.interop.grpc_server import (
    HELD,
    INFER,
    SERVICE,
    assert_product,
    refusal_of,
    request_for,
    result_of,
    serving_grpc,
)
from tests.interop.onnx_models import parse
from tests.interop.served_models import A, B, W, file_of

Health = health_pb2.HealthCheckResponse


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    models = text_models.one_of_each_kind(tmp_path_factory.mktemp("text"))
    with serving_grpc(binary, "--io-threads", "2", *models) as server:
        server.store_product()
        server.http.send("PUT", "/v1/models/onnx", file_of(served_models.classifier()))
        yield server


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def inputs_for(module, **arrays):
    return [
        module.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


RANDOM = np.random.default_rng(0).standard_normal((700, 3), np.float32)
CALLS = {
    "steps": ("m", {"input": RANDOM}, {"output": 0}),
    "no rows": ("m", {"input": RANDOM[:0]}, {"output": 0}),
    "classes": ("m", {"input": RANDOM}, {"output": 2}),
    "onnx": ("onnx", {"b": np.int64(B), "a": A}, {"label": 0, "best": 0, "scores": 0}),
    "texts": ("embedder", {"text": np.array([b"the cat", "né".encode()], object)}, {}),
    "pairs": ("reranker", {"text": np.array([[b"a cat", b"a dog"]], object)}, {}),
}


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize(("model", "inputs", "outputs"), CALLS.values(), ids=CALLS)
def test_answers_have_the_bits_of_http(server, client, model, inputs, outputs, compression):
    def infer(module, client, **options):
        asked = [module.InferRequestedOutput(name, class_count=k) for name, k in outputs.items()]
        return client.infer(
            model, inputs_for(module, **inputs), outputs=asked, request_id="é", **options
        )

    with closing(triton_http.InferenceServerClient(f"{HOST}:{server.http.port}")) as http:
        expected = infer(triton_http, http)
    found = infer(triton, client, compression_algorithm=compression)
    head, response = expected.get_response(), found.get_response()
    assert (response.id, response.model_name, response.model_version) == ("é", model, "1")
    assert response.parameters["revision"].string_param == head["parameters"]["revision"]
    assert [output.name for output in response.outputs] == [y["name"] for y in head["outputs"]]
    for output in response.outputs:
        y = found.as_numpy(output.name)
        np.testing.assert_array_equal(y, expected.as_numpy(output.name), strict=True)


TYPED = {"bool": "bool", "float32": "fp32", "float64": "fp64", "int64": "int64", "uint64": "uint64"}
TYPED |= {f"{kind}{bits}": kind for kind in ("int", "uint") for bits in (8, 16, 32)}


@pytest.mark.parametrize(("dtype", "field"), TYPED.items())
def test_typed_contents_arrive_exactly(server, dtype, field):
    limits = np.finfo if "float" in dtype else np.iinfo
    x = np.array([1, 0] if dtype == "bool" else [limits(dtype).min, limits(dtype).max], dtype)
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    model = parse(f"({kind}[n] input) => ({kind}[n] y) {{ y = Identity(input) }}")
    server.http.send("PUT", "/v1/models/same", file_of(model))
    request = request_for(x, "same", raw_input_contents=[])
    getattr(request.inputs[0].contents, f"{field}_contents").extend(x.tolist())
    np.testing.assert_array_equal(result_of(server.stub.ModelInfer(request), "y"), x, strict=True)


def test_typed_texts(server):
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1]}
    tensor["contents"] = {"bytes_contents": [b"the cat"]}
    response = server.stub.ModelInfer(pb.ModelInferRequest(model_name="embedder", inputs=[tensor]))
    expected = text_models.pooled("the cat")
    np.testing.assert_allclose(result_of(response, response.outputs[0].name), expected, atol=1e-5)


def test_a_tensor_larger_than_every_window(server):
    x = np.float32(np.random.default_rng(0).integers(-9, 9, (1 << 21, 3)))
    assert_product(server.stub.ModelInfer(request_for(x)), x)


def tensor(datatype="FP32", shape=(2, 3), name="input", **members):
    return [{"name": name, "datatype": datatype, "shape": shape, **members}]


def typed(datatype, **contents):
    return {"inputs": tensor(datatype, [1, 3], contents=contents), "raw_input_contents": []}


MISTAKES = [
    ({"model": "gone"}, "not_found", "gone"),
    ({"model": ""}, "not_found", "no model"),
    ({"model": "m\0"}, "invalid_value", "NUL"),
    ({"model": "é" * 100}, "not_found", "éé"),
    ({"model_version": "2"}, "not_found", "only version"),
    ({"inputs": [], "raw_input_contents": []}, "missing_field", 'lacks "input"'),
    ({"inputs": tensor(name="y")}, "invalid_value", 'inputs[0].name is "y"'),
    ({"inputs": tensor(name="x\0")}, "invalid_value", "NUL"),
    ({"inputs": tensor("F99%")}, "invalid_value", 'datatype is "F99%"'),
    ({"inputs": tensor(shape=[-1, 3])}, "invalid_value", "negative"),
    ({"inputs": tensor(shape=[1] * 9)}, "invalid_value", "more axes"),
    ({"inputs": tensor(shape=[1 << 40] * 2)}, "invalid_value", "any memory"),
    ({"inputs": tensor(shape=[3, 3])}, "invalid_data", "has 24 bytes for inputs[0]"),
    ({"inputs": tensor(shape=[3, 2])}, "shape_mismatch", "[3,2]"),
    ({"raw_input_contents": [b"", b""]}, "invalid_data", "2 entries for 1 inputs"),
    ({"inputs": tensor(contents={"fp32_contents": [1]})}, "invalid_value", "values twice"),
    (typed("FP32", fp64_contents=[1, 2, 3]), "invalid_data", "fp32_contents has 0 values"),
    (typed("FP16", fp32_contents=[1, 2, 3]), "invalid_data", "raw_input_contents"),
    (typed("INT8", int_contents=[0, -129, 0]), "invalid_data", "[1] is -129"),
    (typed("UINT8", uint_contents=[0, 0, 256]), "invalid_data", "[2] is 256"),
    ({"outputs": [{"name": "z"}]}, "invalid_value", 'outputs[0].name is "z"'),
    ({"parameters": {"top_k": {"int64_param": 1}}}, "unknown_field", "parameters.top_k"),
    ({"parameters": {"priority": {"int64_param": -1}}}, "invalid_value", "not negative"),
    ({"parameters": {"timeout": {"string_param": "1"}}}, "invalid_value", "parameters.timeout"),
    ({"inputs": tensor(parameters={"shared_memory_region": {}})}, "invalid_value", "shared memory"),
]


@pytest.mark.parametrize(("members", "code", "words"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named(server, members, code, words):
    status, found, message = refusal_of(server.stub.ModelInfer, request_for(**members))
    assert (status, found) == ("NOT_FOUND" if code == "not_found" else "INVALID_ARGUMENT", code)
    assert words in message


def test_what_is_not_served_is_unimplemented(server):
    status, _, message = refusal_of(server.stub.TraceSetting, pb.TraceSettingRequest())
    assert status == "UNIMPLEMENTED"
    assert "TraceSetting" in message


@pytest.mark.parametrize("model", ["m", "onnx", "embedder"])
def test_descriptions_equal_those_of_http(server, client, model):
    def assert_same(message, document):
        assert message == json_format.ParseDict(document, type(message)())

    path = f"/v2/models/{model}"
    assert_same(client.get_server_metadata(), server.http.call("GET", "/v2"))
    assert_same(client.get_model_metadata(model, "1"), server.http.call("GET", path))
    assert_same(client.get_model_config(model).config, server.http.call("GET", f"{path}/config"))
    assert_same(client.get_inference_statistics(model), server.http.call("GET", f"{path}/stats"))
    assert_same(client.get_inference_statistics(), server.http.call("GET", "/v2/models/stats"))
    index = server.http.call("POST", "/v2/repository/index")
    assert_same(client.get_model_repository_index(), {"models": index})
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready(model)
    assert not client.is_model_ready(model, "2")


def test_the_repository(server, client, tmp_path):
    def ready_names():
        index = server.stub.RepositoryIndex(pb.RepositoryIndexRequest(ready=True))
        return {model.name for model in index.models}

    steps = json.dumps({"steps": [{"op": "matmul", "b": {"ref": "loaded.w"}}]})
    client.load_model("loaded", config=steps, files={"file:1/loaded.w": npy(2 * W)})
    assert_product(server.stub.ModelInfer(request_for(model="loaded")), w=2 * W)
    client.unload_model("loaded")
    assert not client.is_model_ready("loaded")
    assert "loaded" not in ready_names()
    client.load_model("loaded")
    assert "loaded" in ready_names()

    files = served_models.split_files(served_models.linear(), tmp_path)
    client.load_model("split", files={f"file:1/{name}": data for name, data in files.items()})
    served_models.assert_multiplies(server.http, "split")


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("new", {"file:2/w": {"bytes_param": b"1"}}, "no other version"),
        ("new", {"file:1/w": {"string_param": "1"}}, "bytes_param"),
        ("new", {"file:1/w": {"bytes_param": npy(W)}}, "parameters.config is required"),
        ("new", {"config": {"int64_param": 1}}, "string_param"),
        ("../new", {"config": {"string_param": '{"steps":[{"op":"relu"}]}'}}, "name"),
    ],
)
def test_a_wrong_load_is_named(server, name, parameters, words):
    request = pb.RepositoryModelLoadRequest(model_name=name, parameters=parameters)
    status, _, message = refusal_of(server.stub.RepositoryModelLoad, request)
    assert status == "INVALID_ARGUMENT"
    assert words in message


def test_a_load_honours_if_match(server):
    config = {"config": {"string_param": '{"steps":[{"op":"relu"}]}'}}
    request = pb.RepositoryModelLoadRequest(model_name="m", parameters=config)
    refusal = refusal_of(server.stub.RepositoryModelLoad, request, metadata=[("if-match", '"0"')])
    assert refusal[:2] == ("FAILED_PRECONDITION", "precondition_failed")
    twice = [("if-none-match", '"0"'), ("if-none-match", "*")]
    assert "twice" in refusal_of(server.stub.RepositoryModelLoad, request, metadata=twice)[2]


def test_a_stream_answers_in_order_and_outlives_an_error(client):
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    models = ["gone" if number == 7 else "m" for number in range(300)]
    for number, model in enumerate(models):
        client.async_stream_infer(
            model, inputs_for(triton, input=A + number), request_id=str(number)
        )
    for number, model in enumerate(models):
        answer = answers.get(timeout=PATIENCE_SECONDS)
        if model == "gone":
            assert "gone" in answer.message()
        else:
            assert answer.get_response().id == str(number)
            assert_product(answer.get_response(), A + number)
    client.stop_stream()
    assert answers.empty()


def test_a_streamed_error_carries_its_id(server):
    requests = iter([request_for(model="gone", id='"é"'), request_for()])
    failed, served = server.stub.ModelStreamInfer(requests, compression=grpc.Compression.Gzip)
    assert failed.infer_response.id == '"é"'
    assert "gone" in failed.error_message
    assert_product(served.infer_response)
    assert list(server.stub.ModelStreamInfer(iter([]))) == []


def test_asyncio_with_more_calls_than_streams(server):
    async def requests():
        yield {"model_name": "m", "inputs": inputs_for(triton, input=A)}

    async def infer_all():
        async with triton_aio.InferenceServerClient(server.address) as client:
            calls = [client.infer("m", inputs_for(triton, input=A + n)) for n in range(400)]
            streamed = [result async for result, _ in client.stream_infer(requests())]
            return await asyncio.gather(*calls), streamed

    results, (streamed,) = asyncio.run(infer_all())
    for number, result in enumerate(results):
        assert_product(result.get_response(), A + number)
    assert_product(streamed.get_response())


def assert_described_alike(ours, theirs):
    for field in ours.fields:
        twin = theirs.fields_by_name[field.name]
        for fact in ("number", "type", "is_repeated"):
            assert getattr(field, fact) == getattr(twin, fact), field.full_name
        if field.message_type:
            assert_described_alike(field.message_type, twin.message_type)
        for value in field.enum_type.values if field.enum_type else []:
            assert twin.enum_type.values_by_name[value.name].number == value.number


def test_reflection_describes_the_protocols_as_their_owners_do(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    pool = descriptor_pool.DescriptorPool(database)
    services = {name: pool.FindServiceByName(name) for name in database.get_services()}
    assert len(services) == 4
    assert services.pop("grpc.reflection.v1.ServerReflection").methods
    for name, service in services.items():
        theirs = descriptor_pool.Default().FindServiceByName(name)
        for method in service.methods:
            twin = theirs.methods_by_name[method.name]
            assert_described_alike(method.input_type, twin.input_type)
            assert_described_alike(method.output_type, twin.output_type)
    with pytest.raises(KeyError):
        pool.FindMessageTypeByName("inference.Nothing")


def test_health(server):
    stub = health_pb2_grpc.HealthStub(server.channel)
    for name in ("", SERVICE.strip("/")):
        assert stub.Check(health_pb2.HealthCheckRequest(service=name)).status == Health.SERVING
    unknown = health_pb2.HealthCheckRequest(service="other")
    assert refusal_of(stub.Check, unknown)[0] == "NOT_FOUND"
    watch = stub.Watch(unknown)
    assert next(watch).status == Health.SERVICE_UNKNOWN
    watch.cancel()


def test_a_watch_sees_a_repair(binary, tmp_path):
    with serving_grpc(binary, "--data-dir", tmp_path) as server:
        server.store_product()
    (file,) = tmp_path.glob("m.w*")
    file.write_bytes(file.read_bytes()[:-1])
    with serving_grpc(binary, "--data-dir", tmp_path, probe="/v1/tensors") as server:
        watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == Health.NOT_SERVING
        assert not server.stub.ServerReady(pb.ServerReadyRequest()).ready
        assert refusal_of(server.stub.ModelInfer, request_for())[:2] == ("UNAVAILABLE", "damaged")
        server.store_product()
        assert next(watch).status == Health.SERVING
        watch.cancel()


def test_a_cancelled_call_leaves_the_queue(binary):
    with serving_grpc(binary, *HELD, "--max-queue", "2") as server:
        server.store_product()
        calls = [server.stub.ModelInfer.future(request_for()) for _ in range(2)]
        server.await_metric("gemmd_queue_depth", 2)
        assert refusal_of(server.stub.ModelInfer, request_for())[:2] == (
            "UNAVAILABLE",
            "queue_full",
        )
        for call in calls:
            call.cancel()
        server.await_metric(f'gemmd_requests_total{{route="{INFER}",status="499"}}', 2)
        assert server.http.metric("gemmd_queue_depth") == 0


def test_both_transports_share_a_batch(binary):
    with serving_grpc(binary, *HELD, "--io-threads", "2") as server:
        server.store_product()
        answers = server.stub.ModelStreamInfer(iter([request_for()] * 49))
        server.await_metric("gemmd_queue_depth", 49)
        served_models.assert_multiplies(server.http, "m")
        assert len(list(answers)) == 49
        assert server.http.metric('gemmd_model_batch_rows_count{model="m"}') == 1
        assert server.http.metric('gemmd_model_requests_total{model="m"}') == 50


def test_limits_on_size_and_memory(binary):
    flags = ("--max-body", "1M", "--max-memory", "48M", "--threads", "1")
    with serving_grpc(binary, *flags) as server:
        server.store_product()
        large = request_for(np.zeros((100_000, 3), np.float32))
        for compression in (None, grpc.Compression.Gzip):
            status, _, message = refusal_of(server.stub.ModelInfer, large, compression=compression)
            assert status == "RESOURCE_EXHAUSTED"
            assert "--max-body" in message

        def load(file):
            parameters = {"file:1/model.onnx": {"bytes_param": file}}
            request = pb.RepositoryModelLoadRequest(model_name="big", parameters=parameters)
            return server.stub.RepositoryModelLoad(request)

        load(file_of(served_models.linear(np.ones((3, 200_000), np.float32))))
        status, _, message = refusal_of(load, bytes(50 << 20))
        assert status == "RESOURCE_EXHAUSTED"
        assert "--max-memory" in message
        assert_product(server.stub.ModelInfer(request_for()))


def test_a_stop_finishes_calls_and_ends_streams(binary):
    with serving_grpc(binary, "--batch-delay-us", "1000000", "--io-threads", "2") as server:
        server.store_product()
        watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == Health.SERVING
        requests = queue.Queue()
        stream = server.stub.ModelStreamInfer(iter(requests.get, None))
        requests.put(request_for())
        call = server.stub.ModelInfer.future(request_for())
        server.await_metric("gemmd_queue_depth", 2)
        os.kill(server.pid, signal.SIGTERM)
        assert_product(call.result())
        assert_product(next(stream).infer_response)
        assert next(watch).status == Health.NOT_SERVING
        for ended in (stream, watch):
            status, _, message = refusal_of(next, ended)
            assert (status, message) == ("UNAVAILABLE", "the server is stopping; try again")
        requests.put(None)
