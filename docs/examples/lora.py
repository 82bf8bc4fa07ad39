"""A LoRA layer as one job, at rank 8 and at rank 0, where a product has K = 0."""

import numpy as np
from gemmd import agrees, compute

random = np.random.default_rng(1)
x = random.standard_normal((4, 64), np.float32)
weights = random.standard_normal((64, 32), np.float32)

for rank in (8, 0):
    down = random.standard_normal((64, rank), np.float32)
    up = random.standard_normal((rank, 32), np.float32)
    steps = [
        {"op": "matmul", "b": weights, "as": "base"},
        {"op": "matmul", "b": down, "from": "input"},
        {"op": "matmul", "b": up, "alpha": 0.5, "c": {"var": "base"}},
    ]
    y = compute("run", x=x, steps=steps)
    print(f"rank {rank} agrees with numpy:", agrees(y, x @ weights + 0.5 * x @ down @ up, 1e-5))

# The sum is empty, but the bias, the scales and the result's zero point still apply:
# bias * 0.5 * 0.25 / 0.5 + 100, clamped to 0..255.
y = compute(
    "matmul",
    a={"dtype": "uint8", "shape": [1, 0], "data": [], "scale": 0.5, "zero_point": 128},
    b={"dtype": "int8", "shape": [0, 3], "data": [], "scale": 0.25},
    c={"dtype": "int32", "data": [40, -80, 4000]},
    to={"dtype": "uint8", "scale": 0.5, "zero_point": 100},
)
print("quantised, K = 0:", y["data"])
