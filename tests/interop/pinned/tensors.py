"""Random JSON tensors and targets. The same seed gives the same ones on any machine."""

import base64
import math
import random

import numpy as np

FLOATS = ["fp32", "fp32", "fp32", "fp16", "bf16", "fp8e4m3", "fp8e5m2"]
CODES = ["int8", "uint8", "int8", "uint8", "int4", "uint4", "int2", "uint2"]
INTEGERS = [*CODES, "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"]
ODD_FLOATS = [0.0, -0.0, math.inf, -math.inf, math.nan, 6e-8, 60000.0]


def bits_of(dtype):
    return int(dtype.removeprefix("u").removeprefix("int"))


class Tensors(random.Random):
    has_fp64 = False  # whether a tensor may be fp64
    error_rate = 0.0  # how often a choice is one that should be refused

    def chance(self, share):
        return self.random() < share

    def errs(self):
        return self.chance(self.error_rate)

    def some(self, share, **choices):
        """Each field with that chance, and then with one of its values."""
        return {name: self.choice(values) for name, values in choices.items() if self.chance(share)}

    def float_dtype(self):
        return "fp64" if self.has_fp64 and self.chance(0.5) else self.choice(FLOATS)

    def dtype(self):
        return self.float_dtype() if self.chance(0.55) else self.choice(INTEGERS)

    def _noise(self, count, dtype):
        return np.frombuffer(self.randbytes(count * np.dtype(dtype).itemsize), dtype)

    def _bytes(self, dtype, count):
        if dtype == "bool":
            return (self._noise(count, "u1") & 1).tobytes()
        if dtype in CODES:
            return self.randbytes((count * bits_of(dtype) + 7) // 8)
        if dtype in INTEGERS:
            values = self._noise(count, dtype)
            return (values >> self.choice([0, bits_of(dtype) // 2, bits_of(dtype) - 5])).tobytes()
        if dtype.startswith("fp8"):
            return (self._noise(count, "u1") & self.choice([0xBF, 0xBF, 0xCF, 0xFF])).tobytes()
        values = self._noise(count, "i8") * 2.0 ** self.choice([-62, -62, -65, -59])
        if count and self.chance(0.06):
            values[self.randrange(count)] = self.choice(ODD_FLOATS)
        if dtype == "bf16":
            return values.astype("f4").view("u2")[1::2].tobytes()
        return values.astype(dtype.replace("fp", "float")).tobytes()

    def plain(self, dtype, shape):
        data = base64.b64encode(self._bytes(dtype, math.prod(shape))).decode()
        return {"dtype": dtype, "shape": list(shape), "data": data}

    def numbers(self, shape, draw):
        return np.reshape([draw() for _ in range(math.prod(shape))], shape).tolist()

    def bare(self, shape):
        """Only numbers that fp32 holds, since release 0.1.0 rounded the others too soon."""
        return self.numbers(shape, lambda: self.randint(-24, 24) / 8)

    def listed(self, dtype, shape, draw):
        data = [draw() for _ in range(math.prod(shape))]
        return {"dtype": dtype, "shape": list(shape), "data": data}

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`, unless this errs."""
        last = shape[self.randint(0, len(shape)) :] if self.chance(0.7) else shape[-1:]
        return [size + 2 if self.errs() else 1 if self.chance(0.25) else size for size in last]

    def _entries(self, shape):
        """The fields that say what an entry of a scale covers, and the shape of the entries."""
        if not shape or self.chance(0.25):
            return {}, []
        if self.chance(0.5):
            axis = self.randrange(-len(shape), len(shape))
            return {"axis": axis}, [shape[axis] + self.errs()]
        if self.chance(0.3):
            return {}, [self.choice([1, size]) for size in shape]
        block = [1] * len(shape)
        for _ in range(self.choice([1, 1, 2])):
            block[self.randrange(len(shape))] = self.choice([2, 3, 16, 16, 32, 64])
        entries = [-(-size // length) for size, length in zip(shape, block, strict=True)]
        return {"block": block}, [size + self.errs() for size in entries]

    def quantisation(self, dtype, shape):
        fields, entries = self._entries(shape)
        scale_dtype = self.choice(["fp32", "fp32", "fp16", "fp64" if self.has_fp64 else "bf16"])
        fields["scale"] = self.listed(scale_dtype, entries, lambda: self.randint(1, 99) / 1000)
        if dtype in INTEGERS and dtype != "bool" and self.chance(0.5):
            largest = min(2 ** (bits_of(dtype) - 1) - 1, 200)
            if self.chance(0.8):
                fields["zero_point"] = self.listed(dtype, entries, lambda: self.randint(0, largest))
            else:
                fields["zero_point"] = self.listed("fp32", entries, lambda: self.random() * largest)
            if self.chance(0.15):
                del fields["scale"]
        return fields

    def tensor(self, shape, dtype=None):
        if dtype is None and 0 < math.prod(shape) < 40 and self.chance(0.2):
            return self.bare(shape)
        dtype = dtype or self.dtype()
        scaled = self.chance(0.5 if dtype in CODES or dtype.startswith("fp8") else 0.05)
        return self.plain(dtype, shape) | (self.quantisation(dtype, shape) if scaled else {})

    def target(self, shape):
        if self.chance(0.5):
            return self.dtype()
        dtype = self.choice([*CODES, "fp8e4m3", "fp8e5m2", self.dtype()])
        fields = {"dtype": dtype} | self.some(0.2, saturate=[False, True])
        if self.chance(0.5):
            return fields | self._entries(shape)[0] | {"scale": "auto"}
        return fields | (self.quantisation(dtype, shape) if self.chance(0.85) else {})
