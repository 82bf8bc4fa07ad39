"""Models with open sizes agree with ONNX Runtime at many sizes, where one plan serves them all."""

import itertools
import os

import numpy as np
import pytest
from onnx import helper

from tests.interop.onnx_models import RefusedError, infer, parse, upload

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.set_default_logger_severity(4)
PEER = onnxruntime.capi.onnxruntime_pybind11_state
END = 2**63 - 1
# Names that any graph below may use for constants.
LISTS = {f"l{i}".replace("-", "_"): [i] for i in range(-3, 5)} | {"end": [END], "start": [-END]}
NUMBERS = {f"n{i}".replace("-", "_"): i for i in range(-3, 5)}
SIZES = "s = Shape(x) a = Gather(s, n0) b = Gather(s, n1) la = Gather(s, l0) lb = Gather(s, l1)"


def random_values(random, dtype, shape):
    if np.issubdtype(dtype, np.floating):
        return random.standard_normal(shape).astype(dtype)
    return random.integers(0, 2 if dtype == np.bool_ else 100, shape).astype(dtype)


def compare(gemmd, model, *sizes, tolerance=1e-5):
    """Each of `sizes` gives the open sizes by name. What ONNX Runtime refuses, gemmd must too."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
    upload(gemmd, model)
    random = np.random.default_rng(1)
    for named in sizes:
        inputs = {}
        for port in model.graph.input:
            kind = port.type.tensor_type
            shape = [named.get(size.dim_param, size.dim_value) for size in kind.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
            inputs[port.name] = random_values(random, dtype, shape)
        try:
            expected = peer.run(None, inputs)
        except (PEER.Fail, PEER.InvalidArgument, PEER.RuntimeException):
            with pytest.raises(RefusedError):
                infer(gemmd, **inputs)
            continue
        for result, wanted in zip(infer(gemmd, **inputs), expected, strict=True):
            np.testing.assert_allclose(
                result, wanted, tolerance, tolerance, err_msg=str(named), strict=True
            )


@pytest.fixture(scope="module")
def gemmd(serve):
    with serve() as client:
        yield client


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(x, l1, end, l1)",
        "y = Slice(x, l_1, start, l0, l_1)",
        "y = Slice(x, l0, la, l1)",
        "k = Sub(la, l3) y = Slice(x, k, end, l1)",
        "k = Neg(la) y = Slice(x, k, l_1, l1, l2)",
        "k = Sub(lb, la) y = Slice(x, k, l0, l1, l_2)",
        "p = Slice(x, l0, l_1, l1) q = Slice(x, l_1, end, l1) y = Concat<axis=1>(q, p)",
        "t = Concat<axis=0>(lb, l_1) y = Reshape(x, t)",
        "t = Concat<axis=0>(l_1, l2) y = Reshape(x, t)",
        "t = Concat<axis=0>(l0, l1, l_1) y = Reshape(x, t)",
        "k = Mul(la, lb) y = Reshape(x, k)",
        "p = Transpose(x) y = Flatten<axis=2>(p)",
        "y = Squeeze(x)",
        "y = Squeeze(x, l1)",
        "t = Concat<axis=0>(lb, l1, l1) y = Expand(x, t)",
        "t = Concat<axis=0>(la, l3) y = Expand(x, t)",
        "t = Concat<axis=0>(la, l_1) o = Equal(t, l_1) u = Where(o, l1, t) y = Expand(x, u)",
        "t = Concat<axis=0>(lb, l2) y = Tile(x, t)",
        "t = Concat<axis=0>(l1, l0, lb, la) y = Pad(x, t)",
        "k = Sub(l4, lb) t = Concat<axis=0>(l0, l0, l0, k) y = Pad(x, t)",
        "k = Neg(lb) m = Mod(k, l4) t = Concat<axis=0>(l0, l0, l0, m) y = Pad(x, t)",
        't = Concat<axis=0>(l1, la, l2, l0) y = Pad<mode="edge">(x, t)',
        'k = Sub(lb, l1) t = Concat<axis=0>(l0, k, l0, k) y = Pad<mode="reflect">(x, t)',
        't = Concat<axis=0>(l0, l1, la, l1) y = Pad<mode="wrap">(x, t)',
        "r = Range(n0, b, n1) f = Cast<to=1>(r) y = Add(x, f)",
        "r = Range(a, b, n2) y = Cast<to=1>(r)",
        "r = Range(b, n_2, n_3) y = Cast<to=1>(r)",
        "f = Cast<to=1>(b) z = Cast<to=1>(n0) d = Cast<to=1>(n2) y = Range(z, f, d)",
        "p, q = Split<axis=1, num_outputs=2>(x) y = Concat<axis=1>(q, p)",
        "k = Sub(lb, l1) t = Concat<axis=0>(k, l1) p, y = Split<axis=1>(x, t)",
        "k = Min(la, lb) y, i = TopK(x, k)",
        "y, i = TopK<axis=0, largest=0>(x, l2)",
        "k = Sub(a, b) y = Trilu<upper=0>(x, k)",
        "y = CumSum<exclusive=1, reverse=1>(x, n1)",
        "i = ArgMax<axis=1, select_last_index=1>(x) y = GatherElements<axis=1>(x, i)",
        "i = ArgMax<axis=0>(x) j = Transpose(i) y = GatherND(x, j)",
        "i = ArgMin<axis=1>(x) y = GatherND<batch_dims=1>(x, i)",
        "i = ArgMin<axis=1>(x) u = ReduceSum(x, l1) y = ScatterElements<axis=1>(x, i, u)",
        "i = ArgMax<axis=1, keepdims=0>(x) t = Concat<axis=0>(l_1, l3) v = Cast<to=1>(t) "
        "y = OneHot<axis=0>(i, b, v)",
        "k = Sub(b, n1) y = Gather<axis=1>(x, k)",
        "y = Gather<axis=1>(x, l3)",
        "c = ConstantOfShape(s) e = EyeLike<k=1>(c) y = Add(x, e)",
        "k = Size(x) f = Cast<to=1>(k) y = Div(x, f)",
        "y = ReduceLogSumExp<keepdims=0>(x, l0)",
        "y = LogSoftmax<axis=0>(x)",
        'y = Einsum<equation="ij,kj,kl->li">(x, x, x)',
        'p = Einsum<equation="ij,ik">(x, x) y = Einsum<equation="...ii->...i">(p)',
    ],
)
def test_shape_arithmetic(gemmd, nodes):
    model = parse(f"(float[a, b] x) => (float[] y) {{ {SIZES} {nodes} }}", **LISTS, **NUMBERS)
    sizes = [(1, 1), (1, 6), (2, 3), (3, 2), (5, 1), (4, 7)]
    compare(gemmd, model, *({"a": a, "b": b} for a, b in sizes))


def test_every_kind_of_slice(gemmd):
    bounds = [-END, -4, -1, 0, 2, 5, END]
    for step in (1, 3, -1, -2):
        # ONNX Runtime takes the largest end for "past the start" if the step is negative.
        pairs = [each for each in itertools.product(bounds, bounds) if step > 0 or each[1] != END]
        numbers = {f"c{i}": [bound] for i, bound in enumerate(bounds)}
        names = {bound: name for name, [bound] in numbers.items()}
        outputs = ", ".join(f"float[] y{i}" for i in range(len(pairs)))
        nodes = " ".join(
            f"y{i} = Slice(x, {names[start]}, {names[end]}, axis, step)"
            for i, (start, end) in enumerate(pairs)
        )
        graph = f"(float[n] x) => ({outputs}) {{ {nodes} }}"
        model = parse(graph, axis=[0], step=[step], **numbers)
        compare(gemmd, model, *({"n": n} for n in range(1, 8)))


def random_window(random, axes):
    """Attributes for a convolution or a pool, with its kernel's shape."""
    kernel = random.integers(1, 4, axes)
    settings = {"kernel_shape": kernel, "strides": random.integers(1, 4, axes)}
    padding = random.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if padding == "NOTSET":
        settings["pads"] = random.integers(0, np.tile(kernel, 2))
        settings["dilations"] = random.integers(1, 3, axes)
    elif padding != "VALID":
        settings["strides"] = np.minimum(settings["strides"], kernel)
    text = ", ".join(f"{name}={values.tolist()}" for name, values in settings.items())
    return f'{text}, auto_pad="{padding}"', kernel.tolist()


def image(dtype, channels, axes):
    return f"{dtype}[n, {channels}, {', '.join('hwd'[:axes])}] x"


IMAGES = [{"n": 1, "h": 5, "w": 8, "d": 6}, {"n": 2, "h": 10, "w": 7, "d": 5}]


@pytest.mark.parametrize("seed", range(30))
def test_convolution(gemmd, seed):
    random = np.random.default_rng(seed)
    axes = seed % 3 + 1
    settings, kernel = random_window(random, axes)
    groups, channels, filters = random.integers(1, 4, 3)
    settings += f", group={groups}"
    shape = (groups * filters, channels, *kernel)
    floats = {"w": random_values(random, np.float32, shape)}
    floats["b"] = random_values(random, np.float32, shape[0])
    x = image("float", groups * channels, axes)
    model = parse(f"({x}) => (float[] y) {{ y = Conv<{settings}>(x, w, b) }}", **floats)
    compare(gemmd, model, *IMAGES)

    codes = {"w": random_values(random, np.uint8, shape), "p": np.uint8(7), "q": np.uint8(50)}
    x = image("uint8", groups * channels, axes)
    model = parse(f"({x}) => (int32[] y) {{ y = ConvInteger<{settings}>(x, w, p, q) }}", **codes)
    compare(gemmd, model, *IMAGES, tolerance=0)

    codes |= {"s": np.float32(0.01), "t": random.random(shape[0], np.float32) / 50}
    nodes = f"u = DequantizeLinear(x, s, p) v = DequantizeLinear<axis=0>(w, t) y = Conv<{settings}>"
    compare(gemmd, parse(f"({x}) => (float[] y) {{ {nodes}(u, v) }}", **codes), *IMAGES)


@pytest.mark.parametrize("seed", range(30))
def test_pooling(gemmd, seed):
    random = np.random.default_rng(seed)
    axes = seed % 3 + 1
    settings, _ = random_window(random, axes)
    ceil, include, order = random.integers(0, 2, 3)
    settings += f", ceil_mode={ceil * ('NOTSET' in settings)}"
    graph = f"""({image("float", 3, axes)}) => (float[] y, int64[] i, float[] z) {{
        y, i = MaxPool<{settings}, storage_order={order}>(x)
        z = AveragePool<{settings}, count_include_pad={include}>(x) }}"""
    compare(gemmd, parse(graph), *IMAGES)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", ["", "packed", "floats"])
@pytest.mark.parametrize("depth", [64, 70])
def test_matmul_n_bits(gemmd, bits, zero_points, depth):
    random = np.random.default_rng(bits)
    columns, block = 5, 32
    blocks = -(-depth // block)
    scales = random.random((columns, blocks), np.float32) / 2**bits
    codes = random.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    packed = random.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8)
    floats = random.random((columns, blocks), np.float32)

    def unpack(rows, count):
        fields = rows.reshape(columns, -1, 1) >> np.arange(0, 8, bits) & 2**bits - 1
        return fields.reshape(columns, -1)[:, :count]

    zeros = {"packed": unpack(packed, blocks), "floats": floats}.get(zero_points, 2 ** (bits - 1))
    zeros, factors = (
        np.broadcast_to(each, scales.shape).repeat(block, 1) for each in (zeros, scales)
    )
    weights = (unpack(codes, depth) - zeros[:, :depth]) * factors[:, :depth]
    settings = f"K={depth}, N={columns}, bits={bits}, block_size={block}"
    graph = f"""(float[n, {depth}] x) => (float[] y) {{
        y = com.microsoft.MatMulNBits<{settings}>(x, w, s, "{zero_points}", "", c) }}"""
    bias = random_values(random, np.float32, columns)
    upload(gemmd, parse(graph, w=codes, s=scales.ravel(), packed=packed, floats=floats, c=bias))
    x = random_values(random, np.float32, (3, depth))
    np.testing.assert_allclose(infer(gemmd, x=x)[0], x @ weights.T + bias, atol=1e-4)


@pytest.mark.parametrize("settings", ["is_causal=1", "softcap=2.0", "scale=0.1"])
def test_attention_with_a_cache(gemmd, settings):
    graph = f"""(float[n, 4, t, 8] q, float[n, 2, t, 8] k, float[n, 2, t, 8] v,
                 float[n, 1, t, all] m, float[n, 2, past, 8] pk, float[n, 2, past, 8] pv)
        => (float[] y, float[] nk, float[] nv) {{
        y, nk, nv = Attention<{settings}>(q, k, v, m, pk, pv) }}"""
    sizes = [(1, 3, 2), (2, 1, 7), (3, 5, 1)]
    named = ({"n": n, "t": t, "past": past, "all": t + past} for n, t, past in sizes)
    compare(gemmd, parse(graph, opset=23), *named)


def test_older_opsets_take_attributes(gemmd):
    graph = """(float[a, b, 3] x) => (float[] y, int64[] i) {
        p = Pad<pads=[0, 1, 0, 0, 2, 0], value=0.5>(x)
        q = Slice<starts=[1], ends=[1000], axes=[1]>(p)
        r = Clip<min=-1.0>(q)
        s, t = Split<axis=2, split=[1, 2]>(r)
        u = Softmax(t)
        v = ReduceSum<axes=[2]>(u)
        w = Squeeze<axes=[2]>(v)
        z = Unsqueeze<axes=[0]>(w)
        y, i = TopK<k=2>(z) }"""
    compare(gemmd, parse(graph, opset=9), {"a": 2, "b": 3}, {"a": 1, "b": 5})
