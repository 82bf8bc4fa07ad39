"""numpy arrays make the trip to gemmd and back."""

import numpy as np
import pytest


@pytest.mark.parametrize("encoding", ["base64", "json"])
@pytest.mark.parametrize(
    ("dtype", "result_dtype"), [("float32", "float32"), ("float16", "float16"), ("int8", "int32")]
)
def test_a_product_equals_numpys(gemmd, dtype, result_dtype, encoding):
    # Small whole numbers keep the product exact in every dtype.
    a, b = np.random.default_rng(1).integers(-8, 8, (2, 5, 17)).astype(dtype)
    expected = a.astype(result_dtype) @ b.T.astype(result_dtype)
    for weights in (b.T, gemmd.store("w", b.T)):
        result = gemmd.compute("matmul", a=a, b=weights, encoding=encoding)
        np.testing.assert_array_equal(result, expected, strict=True)
