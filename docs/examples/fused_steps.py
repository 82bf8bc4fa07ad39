"""Element-wise steps with operands of other dtypes, fused behind an fp16 product."""

import numpy as np
from gemmd import compute

a = np.array([[1, 2], [3, 4]], np.float16)
b = np.array([[1, 0, -1], [0, 1, 1]], np.float16)
steps = [
    {"op": "add", "other": {"dtype": "bf16", "data": [0.5, -3, 1]}},
    {"op": "mul", "other": np.array([[2], [-1]], np.int8)},
    {"op": "sub", "other": 1, "swap": True},  # 1 - x
    {"op": "relu"},
]
y = compute("matmul", a=a, b=b, steps=steps)
print(y["dtype"], y["data"])

y = compute("matmul", a=a, b=b, steps=[*steps, {"op": "gt", "other": np.array(2, np.int64)}])
print(y["dtype"], y["data"])
