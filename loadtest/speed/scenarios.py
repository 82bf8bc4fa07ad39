"""The products that servers are asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float16]


@dataclass(frozen=True)
class Product:
    title: str
    m: int
    n: int
    k: int
    stored: tuple[str, ...] = ()  # the operands that the server holds; the others are inline

    @cached_property
    def operands(self) -> dict[str, Matrix]:
        random = np.random.default_rng(0)
        shapes = {"a": (self.m, self.k), "b": (self.k, self.n)}
        return {x: random.uniform(-1, 1, shape).astype(np.float16) for x, shape in shapes.items()}

    @cached_property
    def _expected(self) -> NDArray[np.float64]:
        return self.operands["a"].astype(np.float64) @ self.operands["b"].astype(np.float64)

    def stored_name(self, operand: str) -> str:
        return f"{operand}-{self.m}x{self.n}x{self.k}"

    @property
    def stored_tensors(self) -> dict[str, Matrix]:
        return {self.stored_name(operand): self.operands[operand] for operand in self.stored}

    def is_result(self, result: Matrix) -> bool:
        """Allows one unit in fp16's last place, and the error of a sum in fp32."""
        return result.shape == self._expected.shape and np.allclose(
            result, self._expected, rtol=2**-10, atol=self.k * 2**-22
        )


@dataclass(frozen=True)
class Scenario:
    product: Product
    connections: int
    sweep: tuple[int, ...] = ()  # the chart's other numbers of connections

    @property
    def title(self) -> str:
        return f"{self.product.title}, {self.connections} connection{'s' * (self.connections > 1)}"


TINY = Product("16x16 inline", 16, 16, 16)
LARGE = Product("512x512 inline", 512, 512, 512)
ONE_ROW = Product("1 row by stored 4096x4096", 1, 4096, 4096, ("b",))
# Milliseconds of work from a small request and for a small answer, so that it is cheap to offer.
DEEP = Product("stored 64x65536 by stored 65536x64", 64, 64, 65536, ("a", "b"))

SCENARIOS = {
    "tiny": Scenario(TINY, 64, sweep=(1, 8, 256)),
    "single": Scenario(TINY, 1),
    "large": Scenario(LARGE, 8, sweep=(1, 2, 16)),
    "stored": Scenario(ONE_ROW, 64, sweep=(1, 8, 128)),
}
OVERLOADS = {"overload-deep": DEEP, "overload-stored": ONE_ROW}
