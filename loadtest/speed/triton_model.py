"""A model for Triton's Python back end: a·b, where b is an input or the stored tensor `weights`."""

import json
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from loadtest.speed.arithmetic import multiply, stored


def _input(request: Any, name: str) -> Any:
    return triton.get_input_tensor_by_name(request, name).as_numpy()


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        self._weights = json.loads(arguments["model_config"])["parameters"].get("weights")

    def execute(self, requests: list[Any]) -> list[Any]:
        a = [_input(request, "a") for request in requests]
        if self._weights:
            stack = multiply(np.concatenate(a), stored(self._weights["string_value"], "F"))
            results = np.split(stack, np.cumsum([len(rows) for rows in a[:-1]], dtype=int))
        else:
            results = [multiply(x, _input(y, "b")) for x, y in zip(a, requests, strict=True)]
        return [triton.InferenceResponse([triton.Tensor("result", x)]) for x in results]
