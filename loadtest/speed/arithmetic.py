"""What both peers compute: fp16 in and out, and fp32 between, as BLAS has nothing narrower."""

import os
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@cache
def stored(name: str, order: Literal["C", "F"]) -> NDArray[np.float32]:
    """Widened once, at first use, so that an idle server holds no weights.

    OpenBLAS is faster with order C for a single row, and with F for a batch.
    """
    return np.asarray(np.load(Path(os.environ["TENSORS"], f"{name}.npy")), np.float32, order)


def multiply(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float16]:
    return (np.asarray(a, np.float32) @ np.asarray(b, np.float32)).astype(np.float16)
