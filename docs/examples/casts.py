"""Casts between number formats, then quantisation and the way back."""

import numpy as np
from gemmd import compute

x = np.array([0.1, -2.7, 300.5, 1e5], np.float32)
for dtype in ("fp16", "bf16", "fp8e4m3", "int8"):
    narrow = compute("cast", x=x, to=dtype)
    # An answer is valid input. fp64 shows exactly what the narrow dtype holds.
    print(f"{dtype}:", compute("cast", x=narrow, to="fp64")["data"])

# Halves round to even, and values out of range are clamped.
to = {"dtype": "uint8", "scale": 0.5, "zero_point": 128}
print("given scale:", compute("cast", x=[0.25, 0.75, -1, 99], to=to)["data"])

# Automatic scales, one for each block of four. The last block is short.
x = np.array([[7, -3.2, 1, 0, 70, 24]], np.float32)
quantised = compute("cast", x=x, to={"dtype": "int4", "scale": "auto", "block": [1, 4]})
print("int4:", quantised["data"], "times", quantised["scale"]["data"])
print("dequantised:", compute("cast", x=quantised, to="fp32")["data"])
