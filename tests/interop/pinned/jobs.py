"""Seeded jobs that use all that a list of steps can say. About one in seven is refused."""

import json
from dataclasses import dataclass

import numpy as np

from tests.interop.pinned.tensors import CODES, Tensors

JOB_COUNT = 3000
ARITHMETIC = ["add", "sub", "mul", "div", "min", "max"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
# In fp64 these call the C library, whose last bit differs between versions.
FUNCTIONS = ["gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "softmax"]
PRECISIONS = ["full", "tf32", "bf16", "int8", "int8"]


@dataclass(frozen=True)
class Job:
    requests: list  # of (method, path, body): what it stores, and then what it runs
    is_exact: bool = True
    has_dots: bool = False  # long sums for few columns, whose order is no longer that of 0.1.0


class Writer(Tensors):
    """Writes one job. `shape` is that of the last step's result, and `names` has the earlier."""

    def __init__(self, seed):
        super().__init__(seed)
        self.name, self.requests = f"job{seed}", []
        self.has_dots = False
        self.has_fp64 = self.chance(0.15)
        self.error_rate = 0.2 if self.chance(0.25) else 0
        self.is_large = self.chance(0.08)
        rank = self.choice([1, 2, 2, 2, 2, 3, 3, 4] if self.chance(0.98) else [0])
        self.shape = [self.size(3) for _ in range(rank - 2)] + [self.size(9), self.size(70)][-rank:]
        self.shape = self.shape[:rank]
        if self.is_large:  # past the edges of tiles and of blocks in the cache
            self.shape = [self.choice([1, 2, 5, 13, 40]), self.choice([256, 384, 531, 1100])]
        self.input_shape, self.names = self.shape, {"input": self.shape}

    def size(self, most):
        if self.chance(0.01):
            return 0
        return self.randint(1, most if self.chance(0.4) else min(most, 6))

    def send(self, method, path, body):
        self.requests.append((method, path, json.dumps(body)))

    def weights(self, shape, dtype=None):
        tensor = self.tensor(shape, dtype)
        if self.chance(0.65):
            return tensor
        name = f"{self.name}.{len(self.requests)}"
        beside = {}
        if isinstance(tensor, dict) and self.chance(0.15):
            beside = {key: tensor.pop(key) for key in list(tensor)[3:]}
        self.send("PUT", f"/v1/tensors/{name}", tensor)
        return {"ref": "absent" if self.errs() and self.errs() else name} | beside

    def variable(self):
        return "unknown" if self.errs() else self.choice(list(self.names))

    def broadcast(self, other):
        try:
            return list(np.broadcast_shapes(tuple(self.shape), tuple(other)))
        except ValueError:
            return self.shape

    def matmul(self, dtype=None):
        depth = (self.shape or [1])[-1] + self.errs()
        columns = self.choice([1, 17, 64, 130]) if self.is_large else self.size(40)
        step = self.some(0.15, alpha=[1, 2, -0.3, 0], beta=[1, 0, -2, 0.7])
        shape, batch = [depth, columns], self.shape[:-2]
        if self.chance(0.4):
            shape, step["trans_b"] = shape[::-1], True
        if self.chance(0.06):
            shape, self.shape = [depth], self.shape[:-1]
        else:
            if self.chance(0.15) and not self.is_large:
                batch = self.broadcastable(batch) if batch else [2]
                shape = batch + shape
                batch = batch if len(self.shape) < 3 else self.shape[:-2]
            self.shape = [*batch, *self.shape[-2:-1], columns]
        self.has_dots |= depth >= 256 and (columns <= 4 or len(shape) == 1)
        step["b"] = self.weights(shape, dtype or (self.choice(CODES) if self.chance(0.3) else None))
        fitting = [name for name, shape in self.names.items() if shape == self.shape]
        if fitting and self.chance(0.6):
            step["c"] = {"var": self.choice(fitting)}
        elif self.chance(0.45):
            step["c"] = self.weights(self.broadcastable(self.shape), self.choice([None, "int32"]))
        return step

    def binary(self):
        name = self.variable()
        if self.chance(0.5) and (self.names.get(name) == self.shape or self.errs()):
            return {"other": {"var": name}} | self.some(0.3, swap=[True])
        shape = self.broadcastable(self.shape)
        if self.chance(0.1) and len(self.shape) < 4 and not self.is_large:
            shape = [2] + [3 if size == 1 else 1 for size in self.shape]
        self.shape = self.broadcast(shape)
        return {"other": self.weights(shape)} | self.some(0.3, swap=[True, True, False])

    def layer_norm(self):
        step = self.some(0.4, epsilon=[-1] if self.errs() else [1e-12, 1e-3, 0])
        keys = [key for key in ("weight", "bias") if self.chance(0.7)]
        return step | {key: self.weights(self.broadcastable(self.shape)) for key in keys}

    def filters(self):
        columns = (self.shape or [1])[-1]
        fields = self.some(0.4, largest=[False, True])
        if self.chance(0.3):
            fields["mask"] = self.weights(self.broadcastable(self.shape), "bool")
        for key in ("allow", "deny"):
            if columns and self.chance(0.3):
                places = [self.randrange(columns) for _ in range(self.randint(0, 6))]
                places += [columns] * self.errs()
                typed = {"dtype": self.choice(["int32", "fp32", "uint16"]), "data": places}
                fields[key] = self.choice([places, typed])
        return fields

    def top_k(self):
        return {"op": "top_k", "k": self.choice([0, 1, 1, 2, 3, 5, 10, 100])} | self.filters()

    def step(self):
        step = {}
        if self.chance(0.1):
            step["from"] = self.variable()
            self.shape = self.names.get(step["from"], self.shape)
        ops, fields = self.choice(
            [(["matmul"], self.matmul)] * 4
            + [(ARITHMETIC, self.binary)] * 4
            + [(["relu"] + ([] if self.has_fp64 else FUNCTIONS), dict)] * 3
            + [(["cast"], lambda: {"to": self.target(self.shape)})] * 2
            + [(["layer_norm"], self.layer_norm), (["l2_normalize", "relu"], dict)]
            + [(COMPARISONS, self.binary)]
        )
        step |= {"op": self.choice(ops)} | fields()
        if self.chance(0.35):
            step["as"] = "input" if self.errs() and self.errs() else self.choice("uvw")
            self.names[step["as"]] = self.shape
        return self.top_k() if self.errs() and self.errs() else step

    def steps(self, least):
        steps = [self.step() for _ in range(self.choice([least, 1, 2, 2, 3, 4, 6]))]
        return [*steps, self.top_k()] if self.chance(0.15) else steps

    def options(self, steps):
        fields = self.some(0.3, precision=PRECISIONS)
        if self.chance(0.25):
            ranks = steps and steps[-1]["op"] == "top_k"
            fields["to"] = self.dtype() if ranks else self.target(self.shape)
        return fields

    def run(self, route, body):
        """Decimal text tells all of a number's bits, except the sign and payload of a NaN."""
        self.send("POST", f"/v1/{route}", body | {"encoding": "json"})
        return Job(self.requests, has_dots=self.has_dots)

    def cast_job(self):
        return self.run("cast", {"x": self.weights(self.shape), "to": self.target(self.shape)})

    def matmul_job(self):
        shape, fields = self.shape, self.some(0.2, trans_a=[True])
        if fields:
            shape = shape[:-2] + shape[-2:][::-1]
        dtypes = self.choice([(None, None), (self.float_dtype(), None), self.sample(CODES, 2)])
        fields |= {"a": self.weights(shape, dtypes[0])} | self.matmul(dtypes[1])
        self.names = {"input": shape}
        steps = self.steps(0) if self.chance(0.5) else []
        return self.run("matmul", fields | {"steps": steps} | self.options(steps))

    def steps_job(self):
        x, steps = self.weights(self.shape), self.steps(0)
        return self.run("run", {"x": x, "steps": steps} | self.options(steps))

    def model_job(self):
        dtype, steps = self.dtype(), self.steps(1)
        shape = [-1 if self.chance(0.2) else size for size in self.input_shape]
        declared = {"input": {"dtype": dtype, "shape": shape}} if self.chance(0.8) else {}
        self.send(
            "PUT", f"/v1/models/{self.name}", {"steps": steps} | declared | self.options(steps)
        )
        self.run("run", {"model": self.name, "x": self.tensor(self.input_shape, dtype)})
        more = {"model": self.name, "x": self.tensor(self.input_shape)}
        if steps[-1]["op"] == "top_k":
            more["top_k"] = self.some(0.5, k=[1, 4]) | self.filters()
        elif self.chance(0.5):
            steps = more["steps"] = self.steps(1)
        return self.run("run", more | self.options(steps))

    def fp64_function_job(self):
        x = self.listed("fp64", [2, 3], lambda: self.uniform(-6, 6))
        self.run("run", {"x": x, "steps": [{"op": self.choice(FUNCTIONS)}]})
        return Job(self.requests, is_exact=False)

    def job(self):
        kinds = {self.cast_job: 12, self.matmul_job: 35, self.steps_job: 37, self.model_job: 15}
        kinds[self.fp64_function_job] = 1
        return self.choices(list(kinds), list(kinds.values()))[0]()


def all_jobs():
    return [Writer(seed).job() for seed in range(JOB_COUNT)]
