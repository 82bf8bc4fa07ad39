"""POST /v1/embeddings on FastAPI and ONNX Runtime. Arguments: PORT WORKERS THREADS FILE."""

import base64
import sys
from pathlib import Path

import orjson
from fastapi import FastAPI, Request, Response

from loadtest.speed.uvicorn_peer import serve
from loadtest.text.encoders import MODELS, Peer, on_onnx_runtime


def application() -> FastAPI:
    encode = Peer(MODELS["minilm"], [on_onnx_runtime(Path(sys.argv[4]), int(sys.argv[3]))])

    # On the loop, as the pool's threads would only compete for the same cores.
    async def embeddings(request: Request) -> Response:
        vectors = encode(orjson.loads(await request.body())["input"])
        data = [{"embedding": base64.b64encode(vector.data).decode()} for vector in vectors]
        return Response(orjson.dumps({"data": data}), media_type="application/json")

    app = FastAPI(openapi_url=None)
    app.post("/v1/embeddings")(embeddings)
    app.get("/health")(lambda: "ready")
    return app


if __name__ == "__main__":
    serve("loadtest.text.fastapi_peer:application")
