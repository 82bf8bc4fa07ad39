"""A gemmd that serves gRPC too, and the messages that its tests send."""

from contextlib import closing, contextmanager
from dataclasses import dataclass

import grpc
import numpy as np
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2 as pb
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

from loadtest.service import HOST, free_port, running, wait_until
from tests.interop.client import Gemmd
from tests.interop.served_models import A, W

SERVICE = "/inference.GRPCInferenceService/"
INFER, STREAM = SERVICE + "ModelInfer", SERVICE + "ModelStreamInfer"
# A job on stored weights then waits until the batch has 100 rows.
HELD = ("--batch-delay-us", "50000000", "--max-batch-rows", "100")


@dataclass
class Server:
    pid: int
    port: int
    http: Gemmd
    channel: grpc.Channel

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    @property
    def stub(self):
        return service_pb2_grpc.GRPCInferenceServiceStub(self.channel)

    def store_product(self, name="m", w=W):
        steps = [{"op": "matmul", "b": self.http.store(f"{name}.w", w)}]
        self.http.call("PUT", f"/v1/models/{name}", {"steps": steps})

    def await_metric(self, series, value):
        def has_value():
            return f"\n{series} {value}\n" in self.http.send("GET", "/metrics").body.decode()

        wait_until(has_value, f"{series} {value}")


@contextmanager
def serving_grpc(binary, *flags, probe="/readyz"):
    port, http_port = free_port(), free_port()
    addresses = ["--listen", f"{HOST}:{http_port}", "--grpc-listen", f"{HOST}:{port}"]
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with (
        running([binary, *addresses, *flags], http_port, probe) as pid,
        closing(Gemmd(http_port)) as http,
        grpc.insecure_channel(f"{HOST}:{port}", options) as channel,
    ):
        yield Server(pid, port, http, channel)


def request_for(x=A, model="m", **members):
    datatype = np_to_triton_dtype(x.dtype)
    tensor = {"name": "input", "datatype": datatype, "shape": x.shape}
    members = {"inputs": [tensor], "raw_input_contents": [x.tobytes()], **members}
    return pb.ModelInferRequest(model_name=model, **members)


def result_of(response, name="output"):
    return triton.InferResult(response).as_numpy(name)


def assert_product(response, x=A, w=W):
    np.testing.assert_array_equal(result_of(response), x @ w, strict=True)


def refusal_of(call, *arguments, **options):
    """The status's name, gemmd's code and the message."""
    try:
        answer = call(*arguments, **options)
        if isinstance(answer, grpc.Call):
            list(answer)
    except grpc.RpcError as error:
        return (
            error.code().name,
            dict(error.trailing_metadata()).get("gemmd-error"),
            error.details(),
        )
    raise AssertionError("the call was served")
