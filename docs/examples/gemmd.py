"""The client that the examples share. The server's URL is their argument, or $GEMMD_URL."""

import base64
import json
import os
import sys
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

import numpy as np
from numpy.typing import NDArray

URL = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("GEMMD_URL", "http://127.0.0.1:8000")


def tensor(values: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(values.tobytes()).decode()
    return {"dtype": values.dtype.name, "shape": values.shape, "data": data}


def send(method: str, path: str, body: bytes | None) -> Any:
    try:
        with urlopen(Request(URL.rstrip("/") + path, body, method=method)) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(f"{path} gave {error.code}: {error.read().decode()}")
    except (URLError, ValueError) as error:
        sys.exit(f"cannot reach {URL}: {error}. Start gemmd with `make run`, or give its URL.")


def call(method: str, path: str, **fields: Any) -> Any:
    """Sends the fields as JSON, with a tensor for each numpy array among them."""
    return send(method, path, json.dumps(fields, default=tensor).encode() if fields else None)


def compute(route: str, **fields: Any) -> Any:
    """A job's result, with its data as nested lists."""
    return call("POST", f"/v1/{route}", encoding="json", **fields)["result"]


def agrees(result: Any, expected: NDArray[Any], tolerance: float) -> bool:
    """Whether every error is within that share of the largest expected value."""
    return bool(np.abs(result["data"] - expected).max() <= tolerance * np.abs(expected).max())
