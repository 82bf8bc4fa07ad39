"""grpcurl, taken from PATH. `make test-grpcurl` installs it and runs this."""

import base64
import json

import pytest

from tests.interop.grpc_server import INFER, SERVICE, STREAM, serving_grpc
from tests.interop.programs import run
from tests.interop.served_models import A, W


@pytest.fixture(scope="module")
def grpcurl(binary):
    with serving_grpc(binary) as server:
        server.store_product()

        def grpcurl(*command, request=None):
            data = ["-d", json.dumps(request)] if request else []
            return run("grpcurl", "-plaintext", *data, server.address, *command)

        yield grpcurl


def test_it_finds_the_services(grpcurl):
    assert SERVICE.strip("/") in grpcurl("list").split()
    assert "rpc ModelStreamInfer ( stream " in grpcurl("describe")
    assert "raw_input_contents = 7" in grpcurl("describe", "inference.ModelInferRequest")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}


@pytest.mark.parametrize("method", [INFER, STREAM])
def test_it_infers(grpcurl, method):
    tensor = {"name": "input", "datatype": "FP32", "shape": A.shape}
    tensor["contents"] = {"fp32_contents": A.ravel().tolist()}
    answer = json.loads(grpcurl(method[1:], request={"model_name": "m", "inputs": [tensor]}))
    (raw,) = answer.get("inferResponse", answer)["rawOutputContents"]
    assert base64.b64decode(raw) == (A @ W).tobytes()
