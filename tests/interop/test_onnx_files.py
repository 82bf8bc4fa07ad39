"""ONNX files as people save them are read, and bad ones are refused with the cause."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.interop.onnx_models import RefusedError, infer, parse, upload
from tests.interop.onnx_requests import DTYPES

ROOT = Path(__file__).parents[2]
X = np.array([[1, -2], [-3, 4]], np.float32)
IMPORTS = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


@pytest.fixture(scope="module")
def gemmd(serve):
    with serve() as client:
        yield client


def of_x(nodes, **options):
    return parse(f"(float[n, 2] x) => (float[] y) {{ {nodes} }}", **options)


def result(gemmd, model, **inputs):
    upload(gemmd, model)
    return infer(gemmd, **(inputs or {"x": X}))[0]


def assert_refused(gemmd, model, cause):
    upload(gemmd, of_x("y = Neg(x)"))
    with pytest.raises(RefusedError, match=cause):
        upload(gemmd, model)
    np.testing.assert_equal(infer(gemmd, x=X)[0], -X)


def test_nodes_come_in_any_order(gemmd):
    model = of_x("y = Add(a, b) b = Neg(a) a = Relu(c) c = Add(x, x)")
    np.testing.assert_equal(result(gemmd, model), np.zeros_like(X))


def test_a_long_chain_in_reverse(gemmd):
    model = of_x("v0 = Neg(x) y = Identity(v50000)")
    links = (helper.make_node("Identity", [f"v{i - 1}"], [f"v{i}"]) for i in range(50000, 0, -1))
    model.graph.node.extend(links)
    np.testing.assert_equal(result(gemmd, model), -X)


def test_an_input_with_an_initializer_is_a_constant(gemmd):
    model = parse("(float[2, 2] w, float[n, 2] x) => (float[] y) { y = MatMul(x, w) }", w=X)
    np.testing.assert_equal(result(gemmd, model), X @ X)


@pytest.mark.parametrize("name", ["", "?", "None", "n"])
def test_sizes_are_tied_only_by_real_names(gemmd, name):
    model = parse("(float[n] a, float[n] b) => (float[] y) { y = Concat<axis=0>(a, b) }")
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = name
    inputs = {"a": X[0], "b": X.ravel()}
    if name == "n":
        with pytest.raises(RefusedError, match='"b"'):
            result(gemmd, model, **inputs)
    else:
        np.testing.assert_equal(result(gemmd, model, **inputs), [1, -2, 1, -2, -3, 4])


def test_an_input_without_a_shape_takes_any(gemmd):
    upload(gemmd, parse("(float[] x) => (float[] y) { y = Transpose(x) }"))
    for x in (X, X[0], X.reshape(1, 2, 2)):
        np.testing.assert_equal(infer(gemmd, x=x)[0], x.T, strict=True)


@pytest.mark.parametrize("code", DTYPES)
def test_values_may_be_listed_or_raw(gemmd, code):
    values = np.array([1, 0, 1, 1, 0]).astype(helper.tensor_dtype_to_np_dtype(code))
    values[np.isnan(values)] = 2  # fp8e8m0 has no 0
    for w in (helper.make_tensor("w", code, [5], values), numpy_helper.from_array(values, "w")):
        model = of_x("y = Cast<to=1>(w)")
        model.graph.initializer.append(w)
        np.testing.assert_equal(result(gemmd, model), values.astype(np.float32))


def test_functions_are_expanded_with_their_attributes(gemmd):
    functions = f"""
        {IMPORTS} Leak <slope: float = 0.5> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {IMPORTS} Both <inner> (a, most) => (b) {{
            c = local.Leak<slope: float = @inner>(a) d = local.Leak(c) b = Clip(d, "", most) }}"""
    nodes = "a = local.Both<inner=0.25>(x, two) y = local.Both(a)"
    model = of_x(nodes, functions=functions, two=np.float32(2))
    np.testing.assert_equal(result(gemmd, model), [[1, -2 / 32], [-3 / 32, 2]])


def test_labels_come_from_a_table_of_strings(gemmd):
    graph = "(float[n, 2] x) => (string[] y) { i = ArgMax<axis=1, keepdims=0>(x) y = Gather(w, i) }"
    model = parse(graph, w=np.array(["né", "oui"], object))
    assert result(gemmd, model).tolist() == ["né", "oui"]


BAD_NODES = [
    ("a = Add(x, y) y = Neg(a)", r"cycle: node \d \((Add|Neg)\)"),
    ("y = Add(x, y)", "cycle"),
    ("y = Add(x, ghost)", r'node 0 \(Add\) reads "ghost"'),
    ("z = Neg(x)", 'outputs reads "y"'),
    ("y = Neg(x) y = Abs(x)", 'two values of the graph have the name "y"'),
    ("y = Add(x)", "has 1 inputs"),
    ('y = Add(x, "")', "input 1 is left out"),
    ("y, z = Neg(x)", "has 2 outputs"),
    ("[first] y = Relu<alpha=1.0>(x)", r'node "first" \(Relu\).* no attribute "alpha"'),
    ("y = Softmax<axis=1.0>(x)", '"axis" must be an integer, but is a float'),
    ("y = Softmax<axis=1, axis=0>(x)", '"axis" is given twice'),
    ("y = Softmax<axis=2>(x)", r"\(Softmax\).*axis 2 is out of range"),
    ("y = Concat(x, x)", '"axis" is missing'),
    ("y = ReduceSum<keepdims=2>(x)", '"keepdims" is 2'),
    ('y = Gelu<approximate="fast">(x)', '"approximate" has "fast"'),
    ("y = Transpose<perm=[0, 0]>(x)", "axis 0 is given twice"),
    ("y = Cast<to=8>(x)", "type string"),
    ("y = Cast<to=7>(x)", 'output "y".*declared as fp32, but is int64'),
    ('y = Einsum<equation="ij,jk">(x)', '"equation" does not suit'),
    ("w = Constant<value_floats=[1.0, 2.0, 3.0]>() y = Add(x, w)", r"node 1 \(Add\).*broadcast"),
    ("i = Constant<value_int=2>() y = Gather<axis=1>(x, i)", r"\(Gather\).*out of range"),
    ('w = Constant<value_string="a">() y = Add(x, w)', "holds strings"),
    ("s = Constant<value_ints=[1, 1, 1, 1, 1, 1, 1, 1, -1]>() y = Reshape(x, s)", "than 8 axes"),
    (
        "s = Constant<value_ints=[100000, 100000]>() c = ConstantOfShape(s) y = Trilu(c)",
        r"node 2 \(Trilu\)",
    ),
    (
        "a = Resize(x) b = LSTM(a) c = Resize(b) d = If(c) e = local.Own(d) y = SequenceAt(e)",
        r"run: Resize, LSTM \(recurrent cells\), If \(control flow\), local.Own, SequenceAt \(seq",
    ),
    # These would otherwise be found by the first request, since the shape depends on x.
    ("s = Cast<to=7>(x) r = Reshape(x, s) y = Det(r)", "run: Det"),
    ("s = Cast<to=7>(x) r = Reshape(x, s) y = Neg<a=1>(r)", 'no attribute "a"'),
]


@pytest.mark.parametrize(("nodes", "cause"), BAD_NODES)
def test_a_bad_node_is_named(gemmd, nodes, cause):
    assert_refused(gemmd, of_x(nodes), cause)


@pytest.mark.parametrize(
    ("opset", "cause"),
    [(6, r"Add \(before opset 7\)"), (28, "opset 28; gemmd reads those up to 27")],
)
def test_opsets_out_of_range(gemmd, opset, cause):
    assert_refused(gemmd, of_x("y = Add(x, x)", opset=opset), cause)


def test_functions_are_bounded(gemmd):
    endless = f"{IMPORTS} F (a) => (b) {{ b = local.F(a) }}"
    assert_refused(gemmd, of_x("y = local.F(x)", functions=endless), "more than 16 deep")
    calls = " ".join(f"v{j} = local.G(a)" for j in range(9)) + " b = local.G(a)"
    levels = [
        f"{IMPORTS} F{i} (a) => (b) {{ {calls.replace('G', f'F{i + 1}')} }}" for i in range(12)
    ]
    functions = " ".join(levels) + f"{IMPORTS} F12 (a) => (b) {{ b = Neg(a) }}"
    assert_refused(gemmd, of_x("y = local.F0(x)", functions=functions), "more than 131072 nodes")


def field(number, content):
    length, size = b"", len(content)
    while size >= 128:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def test_deep_nesting(gemmd):
    graph = b""
    for _ in range(20000):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    graph += field(12, field(1, b"y"))
    assert_refused(gemmd, b"\x08\x0a" + field(7, graph), r"If \(control flow\)")


def test_a_file_that_is_cut_anywhere(gemmd):
    model = of_x("y = MatMul(x, w)", w=X)
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in range(3, len(whole)):
        assert_refused(gemmd, whole[:size], "cut short|no opset_import")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2, 2], "raw_data": b"1234"}, r"has 4 bytes, but fp32 \[2,2\] takes 16"),
        ({"dims": [2**20, 2**20], "float_data": [1]}, "has 1 numbers"),
        ({"dims": [2**40, 2**40]}, "too large"),
        ({"dims": [-1]}, "negative size"),
        ({"dims": [1] * 9}, "more than 8 axes"),
        ({"data_type": TensorProto.COMPLEX64}, "type complex64"),
        ({"segment": {"begin": 0}}, "segment"),
    ],
)
def test_a_bad_initializer_is_named(gemmd, fields, cause):
    model = of_x("y = Add(x, w)")
    model.graph.initializer.add(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)
    assert_refused(gemmd, model, f'initializer "w" .*{cause}')


def test_sparse_weights_and_foreign_ports(gemmd):
    model = of_x("y = Neg(x)")
    model.graph.sparse_initializer.add()
    assert_refused(gemmd, model, "sparse_initializer")
    for kind, cause in [("string[n]", "type string"), ("seq(float[n])", "is a sequence")]:
        model = parse(f"({kind} x) => (float[] y) {{ y = Identity(x) }}")
        assert_refused(gemmd, model, f'input "x" .*{cause}')


def with_external(**entries):
    model = of_x("y = MatMul(x, w)")
    w = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2, 2])
    w.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        w.external_data.add(key=key, value=value)
    return model


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "w.data"}, r'"w.data"; make one file with onnx.save'),
        ({"location": "../w.data"}, "outside the model's folder"),
        ({"location": "a/../../w.data"}, "outside the model's folder"),
        ({"location": "/w.data"}, "outside the model's folder"),
        ({"location": "w.data", "offset": "-4"}, 'offset is "-4"'),
    ],
)
def test_external_data_in_an_upload(gemmd, entries, cause):
    assert_refused(gemmd, with_external(**entries), cause)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[n, 2] x, int64[2] i) => (float[] y) { y = Gather(x, i) }",
        "(float[n, 2] x, int64[2] i) => (float[] y) { y = GatherND(x, i) }",
        "(float[n, 2] x, int64[2] i) => (float[] y) { u = ReduceSum<keepdims=0>(x) "
        "y = ScatterND(x, i, u) }",
        "(float[n, 2] x, int64[2] i) => (float[] y) { y = Reshape(x, i) }",
    ],
)
def test_a_bad_request_names_the_node_or_the_input(gemmd, graph):
    upload(gemmd, parse(graph))
    with pytest.raises(RefusedError, match=r"node \d \("):
        infer(gemmd, x=X, i=np.array([0, 3]))
    for inputs in ({}, {"x": X.ravel()}, {"x": X.reshape(1, 4)}, {"x": X.astype(np.int32)}):
        with pytest.raises(RefusedError, match=r"inputs\.x\b"):
            infer(gemmd, i=np.array([0, 1]), **inputs)


def test_the_manual_lists_the_operators_of_the_tables():
    sources = "".join(file.read_text() for file in (ROOT / "proto/onnx").glob("*.c"))
    rows = set(re.findall(r'^    (?:\{|X\()"([A-Z]\w+)",\s+\w+,', sources, re.MULTILINE))
    section = (ROOT / "docs/onnx.md").read_text().split("## Operators")[1].split("\n#")[0]
    cells = re.findall(r"^\| .*? \| (.*) \|$", section, re.MULTILINE)[1:]
    assert set(" ".join(cells).split()) == rows
    known = {schema.name for schema in onnx.defs.get_all_schemas()}
    assert rows - known == {"MatMulNBits"}
