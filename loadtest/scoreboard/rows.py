"""The rows of the board."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from loadtest.machine import beyond_cache


@dataclass(frozen=True)
class Format:
    name: str
    input: str  # dtypes, as numpy spells them
    result: str
    tolerance: float  # as a share of the largest value in the result
    bits: int  # of a weight
    block: int = 0  # weights that share a scale; 0 if dense
    permits_int8: bool = False

    @property
    def multiplies_integers(self) -> bool:
        return self.permits_int8 or self.input == "int8"


FP32 = Format("fp32", "float32", "float32", 2**-16, 32)
FP16 = Format("fp16", "float16", "float16", 2**-10, 16)
BF16 = Format("bf16", "bfloat16", "bfloat16", 2**-7, 16)
INT8 = Format("int8", "int8", "int32", 0, 8)
DENSE = [FP32, FP16, BF16, INT8]
NARROW = [
    Format(f"{bits}-bit/{block}", "float32", "float32", 2**-6, bits, block, permits_int8=True)
    for bits in (4, 2)
    for block in (32, 128)
]
NARROW_FULL = [
    replace(format, name=f"{format.name} full", tolerance=FP32.tolerance, permits_int8=False)
    for format in NARROW
]
CASTS = [
    Format(f"{source.name} to {target.name}", source.input, target.input, 0, 0)
    for half in (FP16, BF16)
    for source, target in ((half, FP32), (FP32, half))
]


class Kind(StrEnum):
    STORED = "stored"
    INLINE = "inline"  # no library may prepare the weights
    LARGE = "large"  # stored weights that outgrow the cache, beside read bandwidth
    FUSED = "fused"  # with bias and GELU, beside our bare product
    SCALING = "scaling"  # beside ourselves on one thread
    CAST_CACHED = "cast cached"
    CAST_LARGE = "cast large"


@dataclass(frozen=True)
class Row:
    format: Format
    kind: Kind
    m: int
    n: int
    k: int = 0  # a cast has none
    reach: int = 0  # if not 0, integer weights lie within it

    @property
    def is_cast(self) -> bool:
        return self.kind in (Kind.CAST_CACHED, Kind.CAST_LARGE)

    @property
    def has_peers(self) -> bool:
        return self.kind in (Kind.STORED, Kind.INLINE, Kind.CAST_CACHED)

    @property
    def stored(self) -> bool:
        return self.kind != Kind.INLINE

    @property
    def family(self) -> str:
        reach = f" ±{self.reach}" if self.reach else ""
        return f"{self.format.name}{reach} {self.kind}"

    @property
    def name(self) -> str:
        return f"{self.family} {self.m}x{self.n}" + ("" if self.is_cast else f"x{self.k}")

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k


CUBE = (1024, 1024, 1024)
SHAPES = [
    (64, 64, 64),
    CUBE,
    (2048, 2048, 2048),
    (128, 3072, 768),
    (128, 768, 3072),
    *((m, 4096, 4096) for m in (1, 4, 16, 64)),
    (333, 1001, 777),
]


def all_rows() -> Iterator[Row]:
    """Rows that share weights are neighbours, so that the weights are made once."""
    for format in (FP32, FP16):
        yield Row(format, Kind.FUSED, 128, 3072, 768)
    for format in DENSE + NARROW + NARROW_FULL:
        for kind in (Kind.STORED, Kind.INLINE):
            yield from (Row(format, kind, *shape) for shape in SHAPES)
    yield from (Row(INT8, Kind.STORED, *shape, reach=64) for shape in SHAPES)
    for format in DENSE + NARROW:
        columns = beyond_cache() * 8 // format.bits // 4096
        yield from (Row(format, Kind.LARGE, m, columns, 4096) for m in (1, 4))
    for format in CASTS:
        yield Row(format, Kind.CAST_CACHED, 128, 1024)
        yield Row(format, Kind.CAST_LARGE, beyond_cache() // 6 // 1024, 1024)
    for format in DENSE:
        yield Row(format, Kind.SCALING, *CUBE)
