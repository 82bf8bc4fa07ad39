"""A client that speaks numpy to gemmd."""

import base64
import json

import numpy as np

from loadtest.service import Client, json_tensor, npy

__all__ = ["Gemmd", "npy", "to_array"]


def to_array(tensor):
    """A JSON tensor, in either encoding, of a dtype that numpy has."""
    dtype, data = np.dtype(tensor["dtype"].replace("fp", "float")), tensor["data"]
    if isinstance(data, str) and data not in ("NaN", "Infinity", "-Infinity"):
        return np.frombuffer(base64.b64decode(data), dtype).reshape(tensor["shape"])
    return np.array(data, dtype).reshape(tensor["shape"])


class Gemmd(Client):
    def call(self, method, path, document=None, expect=200):
        """Sends JSON, with a tensor for each numpy value in it, and returns the parsed answer."""
        body = None if document is None else json.dumps(document, default=json_tensor).encode()
        return self.send(method, path, body, expect).json()

    def store(self, name, tensor):
        """Returns the reference that a job takes."""
        self.call("PUT", f"/v1/tensors/{name}", tensor)
        return {"ref": name}

    def compute(self, route, **fields):
        """The result of a job: compute("matmul", a=a, b=b)."""
        return to_array(self.call("POST", f"/v1/{route}", fields)["result"])
