"""KServe's ModelInfer on grpcio and numpy. Arguments: PORT WEIGHTS.npy threads|asyncio.

Several processes may serve one port.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2 as pb

from loadtest.service import HOST

ADDRESS, WEIGHTS = f"{HOST}:{sys.argv[1]}", np.load(sys.argv[2])


def infer(request: Any, _context: object) -> Any:
    x = np.frombuffer(request.raw_input_contents[0], np.float32).reshape(request.inputs[0].shape)
    y = x @ WEIGHTS
    return pb.ModelInferResponse(
        model_name=request.model_name,
        outputs=[{"name": "output", "datatype": "FP32", "shape": y.shape}],
        raw_output_contents=[y.tobytes()],
    )


async def infer_on_the_loop(request: Any, context: object) -> Any:
    return infer(request, context)


def prepare(server: Any, function: object) -> Any:
    method = grpc.unary_unary_rpc_method_handler(
        function, pb.ModelInferRequest.FromString, pb.ModelInferResponse.SerializeToString
    )
    service = "inference.GRPCInferenceService"
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service, {"ModelInfer": method})]
    )
    server.add_insecure_port(ADDRESS)
    return server


async def serve_with_asyncio() -> None:
    server = prepare(grpc.aio.server(), infer_on_the_loop)
    await server.start()
    print("ready", flush=True)
    await server.wait_for_termination()


def serve_with_threads() -> None:
    server = prepare(grpc.server(ThreadPoolExecutor(2)), infer)
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    if sys.argv[3] == "asyncio":
        asyncio.run(serve_with_asyncio())
    else:
        serve_with_threads()
