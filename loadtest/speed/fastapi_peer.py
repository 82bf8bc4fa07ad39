"""POST /v1/matmul as a user would write it. Arguments: PORT WORKERS async|sync CODEC."""

import importlib
import sys
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from numpy.typing import NDArray

from loadtest.speed.arithmetic import multiply, stored
from loadtest.speed.uvicorn_peer import serve

# The standard base64, or pybase64, which has the same functions.
CODEC = importlib.import_module(sys.argv[4])


def _operand(tensor: dict[str, Any]) -> NDArray[Any]:
    if "ref" in tensor:
        return stored(tensor["ref"], "C")
    data = CODEC.b64decode(tensor["data"])
    return np.frombuffer(data, tensor["dtype"]).reshape(tensor["shape"])


def _answer(body: bytes) -> Response:
    job = orjson.loads(body)
    result = multiply(_operand(job["a"]), _operand(job["b"]))
    data = CODEC.b64encode(result.data).decode()
    tensor = {"dtype": "fp16", "shape": result.shape, "data": data}
    return Response(orjson.dumps({"result": tensor}), media_type="application/json")


async def on_the_loop(request: Request) -> Response:
    return _answer(await request.body())


async def in_the_pool(request: Request) -> Response:
    """Where FastAPI runs a plain `def` handler, which itself cannot await the raw body."""
    response: Response = await run_in_threadpool(_answer, await request.body())
    return response


def application() -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.post("/v1/matmul")({"async": on_the_loop, "sync": in_the_pool}[sys.argv[3]])
    app.get("/readyz")(lambda: "ready")
    return app


if __name__ == "__main__":
    serve("loadtest.speed.fastapi_peer:application")
