"""Stores 2-bit weights in the layout of MatMulNBits, and multiplies by them."""

import numpy as np
from gemmd import agrees, call, compute, tensor

N, K, BLOCK = 48, 200, 64
BLOCKS = -(-K // BLOCK)  # the last one is short, and its bytes are padded

random = np.random.default_rng(1)
codes = random.integers(0, 4, (N, BLOCKS * BLOCK), np.uint8)
scales = random.uniform(0.5, 1, (N, BLOCKS)).astype(np.float32)
packed = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6

stored = call(
    "PUT",
    "/v1/tensors/example-2-bit",
    dtype="uint2",
    shape=[N, K],
    data=tensor(packed)["data"],
    row_bytes=packed.shape[1],
    scale=scales,
    zero_point=2,
    block=[1, BLOCK],
)
print(f"{N * K} weights take {stored['bytes']} bytes, with their scales")

x = random.standard_normal((3, K), np.float32)
weights = ((codes - 2.0) * scales.repeat(BLOCK, axis=1))[:, :K]
for precision, tolerance in (("full", 1e-5), ("int8", 2e-2)):
    y = compute("matmul", a=x, b={"ref": stored["name"]}, trans_b=True, precision=precision)
    print(f"{precision} agrees with numpy to {tolerance}:", agrees(y, x @ weights.T, tolerance))

call("DELETE", f"/v1/tensors/{stored['name']}")
