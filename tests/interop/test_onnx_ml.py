"""The operators of ai.onnx.ml in forms that scikit-learn's models lack, and with faulty lists.

tests/models has the models themselves.
"""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.interop.onnx_peer import assert_close, assert_same_bits, peer, run

NAN = float("nan")
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
ROWS = np.float32([[0.5, -2, 3], [0, 0, 0], [-1, -4, -0.25], [7, 1, 1]])
WHOLE = np.int64([[2, -7, 0], [2**60 + 1, 2**60, 3]])
WORDS = ["no", "yes"]


def model(op, inputs, **attributes):
    """A file with one node. The outputs have no declared types."""
    names = [f"x{place}" for place in range(len(inputs))]
    outputs = ["label", "scores"] if op.endswith("Classifier") else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, "tested", domain="ai.onnx.ml", **attributes)],
        "graph",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(values.dtype), [None] * values.ndim
            )
            for name, values in zip(names, inputs, strict=True)
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    if op in ("TreeEnsemble", "LabelEncoder"):
        opsets[1].version = 5
    file = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    return file, dict(zip(names, inputs, strict=True))


def load_and_run(gemmd, op, inputs, **attributes):
    file, feeds = model(op, inputs, **attributes)
    gemmd.send("PUT", "/v1/models/m", file)
    return run(gemmd, "m", feeds)


def check(gemmd, op, *inputs, **attributes):
    file, feeds = model(op, inputs, **attributes)
    assert_close(load_and_run(gemmd, op, inputs, **attributes), peer(file)(feeds), 1e-5)


@pytest.fixture(scope="module")
def gemmd(serve):
    with serve() as gemmd:
        yield gemmd


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


LINEAR = {"coefficients": [1.0, 0, -1, 0, 0, 0, 0.5, 2, 0], "intercepts": [0.5, 0, -1]}
CASES = [
    ("ArrayFeatureExtractor", [ROWS[0], np.int64([[2], [0]])], {}),
    ("ArrayFeatureExtractor", [WHOLE[None], np.int64([1, 1])], {}),
    ("Binarizer", [ROWS], {"threshold": 0.5}),
    ("FeatureVectorizer", [ROWS, ROWS[:, :1], ROWS], {"inputdimensions": [3, 2, 2]}),
    ("Imputer", [ROWS], {"imputed_value_floats": [9.0], "replaced_value_float": 0.0}),
    ("Imputer", [WHOLE], {"imputed_value_int64s": [4, 5, 6], "replaced_value_int64": 2**60}),
    ("LabelEncoder", [WHOLE], {"keys_int64s": [3, 2**60, -7, 9], "values_floats": [1.0, 2, 3, 4]}),
    ("LabelEncoder", [WHOLE], {"keys_int64s": [0, 2], "values_strings": WORDS}),
    (
        "LabelEncoder",
        [np.float32([NAN, -0.0, 1.5, 8])],
        {"keys_floats": [1.5, NAN, 0], "values_int64s": [1, 2, 3], "default_int64": 2**62 + 1},
    ),
    (
        "LabelEncoder",
        [np.float64([0.1, 0.2])],
        {
            "keys_tensor": tensor([0.1], "f8"),
            "values_tensor": tensor([0.3], "f8"),
            "default_tensor": tensor([0.7], "f8"),
        },
    ),
    *(
        ("LinearClassifier", [ROWS], LINEAR | {"classlabels_ints": [7, 8, 9], "post_transform": to})
        for to in ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")
    ),
    ("LinearRegressor", [ROWS], LINEAR | {"targets": 3, "post_transform": "SOFTMAX"}),
    *(("Normalizer", [ROWS], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Normalizer", [WHOLE[0]], {"norm": "L2"}),
    ("OneHotEncoder", [ROWS], {"cats_int64s": [7, 0, -2]}),
    ("OneHotEncoder", [WHOLE[0]], {"cats_int64s": [2, 5, 0, -7], "zeros": 0}),
    ("Scaler", [WHOLE[:1]], {"offset": [0.5], "scale": [3.0]}),
    ("SVMRegressor", [ROWS], {"coefficients": [1.0, 2, 3], "rho": [-0.5], "one_class": 1}
     | {"n_supports": 0, "kernel_params": [0.0, 0, 0]}),
    ("SVMClassifier", [ROWS], {"coefficients": LINEAR["coefficients"], "rho": [0.25]}
     | {"classlabels_ints": [3, 1, 2], "kernel_params": [0.0, 0, 0]}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_an_operator_agrees_with_onnx_runtime(gemmd, op, inputs, attributes):
    check(gemmd, op, *inputs, **attributes)


def rows_for_trees(random, count, dtype):
    """Small whole numbers, so that many lie on a threshold, and some that are missing."""
    return random.choice([*range(-3, 4), NAN], (count, 5)).astype(dtype)


def listed_forest(random, trees, targets, prefix="target"):
    """The attributes of the older form, with ids that are neither places nor in order."""
    nodes, weights = [], []
    for tree in random.permutation(trees) * 3:
        ids = itertools.count()
        waiting = [(next(ids), 0)]
        while waiting:
            own, depth = waiting.pop()
            if depth == 6 or random.random() < 0.2:
                nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
                chosen = random.permutation(targets)[: random.integers(1, 3)]
                weights += [(tree, own, target, random.normal()) for target in chosen]
                continue
            true, false = next(ids), next(ids)
            test = (str(random.choice(MODES)), random.integers(5), float(random.integers(-3, 4)))
            nodes.append((tree, own, *test, true, false, random.integers(2)))
            waiting += [(true, depth + 1), (false, depth + 1)]
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("trees", "targets", "rows"), [(1, 4, 9), (7, 1, 1), (600, 3, 150)])
def test_a_forest_agrees_with_onnx_runtime(gemmd, aggregate, trees, targets, rows):
    random = np.random.default_rng(trees)
    forest = listed_forest(random, trees, targets)
    if trees > 1:  # ONNX Runtime forgets the base value of a target that gets no weight
        forest["base_values"] = [0.25] * targets
    x = rows_for_trees(random, rows, "f4")
    check(
        gemmd, "TreeEnsembleRegressor", x, n_targets=targets, aggregate_function=aggregate, **forest
    )


def test_a_forest_gives_the_same_bits_on_any_threads_and_among_any_rows(start):
    random = np.random.default_rng(1)
    forest = listed_forest(random, 600, 3, "class") | {"classlabels_int64s": [5, 6, 7]}
    x = rows_for_trees(random, 1000, "f4")
    one = load_and_run(start("--threads", "1"), "TreeEnsembleClassifier", [x], **forest)
    three = start("--threads", "3")
    assert_same_bits(load_and_run(three, "TreeEnsembleClassifier", [x], **forest), one)
    for part in (slice(0, 0), slice(77, 78)):
        expected = {name: values[part] for name, values in one.items()}
        assert_same_bits(run(three, "m", {"x0": x[part]}), expected)


@pytest.mark.parametrize("aggregate", range(4))
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_newer_ensemble_agrees_with_onnx_runtime(gemmd, aggregate, dtype):
    random = np.random.default_rng(aggregate)
    # Five full trees, each with 7 branches and 8 leaves in the order of a heap.
    tree, place = np.divmod(np.arange(35), 7)
    is_leaf, modes = place >= 3, random.choice([*range(7), 6, 6], 35)
    true = np.where(is_leaf, tree * 8 + 2 * place - 6, tree * 7 + 2 * place + 1)
    sets = [[*random.permutation(7)[: random.integers(1, 6)] - 3, NAN] for _ in modes[modes == 6]]
    attributes = {
        "tree_roots": range(0, 35, 7),
        "nodes_modes": tensor(modes, "u1"),
        "nodes_featureids": random.integers(5, size=35),
        "nodes_splits": tensor(random.integers(-3, 4, 35), dtype),
        "nodes_missing_value_tracks_true": random.integers(2, size=35),
        "nodes_truenodeids": true,
        "nodes_falsenodeids": true + 1,
        "nodes_trueleafs": is_leaf * 1,
        "nodes_falseleafs": is_leaf * 1,
        "membership_values": tensor(np.concatenate(sets), dtype),
        "leaf_targetids": random.integers(3, size=40),
        "leaf_weights": tensor(random.normal(size=40), dtype),
    }
    x = rows_for_trees(random, 300, dtype)
    check(gemmd, "TreeEnsemble", x, n_targets=3, aggregate_function=aggregate, **attributes)


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [2, 0, 0],
    "nodes_values": [0.5, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "class_treeids": [0, 0],
    "class_nodeids": [1, 2],
    "class_ids": [0, 0],
    "class_weights": [0.25, 1],
    "classlabels_strings": WORDS,
}


def test_one_score_is_a_margin_wherever_it_is_transformed(gemmd):
    """ONNX Runtime skips the transform in both of these, and so gives no probabilities."""
    logistic = {"post_transform": "LOGISTIC", "classlabels_strings": WORDS}
    line = {"coefficients": [0.0, 0, 0.25], "intercepts": [0.25]}
    for op, attributes in (("TreeEnsembleClassifier", STUMP), ("LinearClassifier", line)):
        found = load_and_run(gemmd, op, [ROWS[:2]], **attributes | logistic)
        margins = np.float32([[-1, 1], [-0.25, 0.25]])
        expected = {"label": np.array(["yes", "yes"]), "scores": 1 / (1 + np.exp(-margins))}
        assert_close(found, expected, 1e-6)


SVM = {
    "classlabels_ints": [0, 1],
    "vectors_per_class": [1, 1],
    "support_vectors": [1.0, 0, 0, 0, 1, 0],
    "coefficients": [1.0, -1],
    "rho": [0.0],
}
TREE = "TreeEnsembleClassifier"
FAULTS = [
    (TREE, STUMP | {"nodes_truenodeids": [0, 0, 0]}, "form a cycle"),
    (TREE, STUMP | {"nodes_modes": ["BRANCH_LT"] * 2 + ["LEAF"]}, "form a cycle"),
    (TREE, STUMP | {"nodes_falsenodeids": [3, 0, 0]}, "tree 0 has no node 3"),
    (TREE, STUMP | {"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
    (TREE, STUMP | {"nodes_featureids": [-1, 0, 0]}, "nodes_featureids[0] is -1"),
    (TREE, STUMP | {"nodes_values": [0.5]}, "nodes_values has 1 entries"),
    (TREE, STUMP | {"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "nodes_modes"),
    (TREE, STUMP | {"class_ids": [0, 2]}, "class_ids[1] is 2"),
    (TREE, STUMP | {"class_treeids": [0, 1]}, "tree 1 has no node 2"),
    (TREE, STUMP | {"base_values": [1.0, 2, 3]}, "base_values has 3 entries"),
    (TREE, STUMP | {"classlabels_int64s": [0, 1]}, "either classlabels_strings or"),
    (TREE, STUMP | {"post_transform": "PROBIT"}, "PROBIT is not supported"),
    ("SVMClassifier", SVM | {"vectors_per_class": [1, 2]}, "coefficients has 2 entries"),
    ("SVMClassifier", SVM | {"vectors_per_class": [3, -1]}, "vectors_per_class[0] is 3"),
    ("SVMClassifier", SVM | {"support_vectors": [1.0] * 5}, "support_vectors has 5 entries"),
    ("SVMClassifier", SVM | {"prob_a": [1.0]}, "prob_b has 0 entries"),
    ("SVMClassifier", SVM | {"kernel_params": [1.0]}, "kernel_params must be"),
    ("LinearRegressor", LINEAR | {"targets": 2}, "coefficients has 9 entries"),
    ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "keys_floats has 1 entries"),
    ("LabelEncoder", {"keys_strings": WORDS, "values_int64s": [1, 2]}, "strings are not supported"),
    ("FeatureVectorizer", {"inputdimensions": [-1]}, "inputdimensions[0] is -1"),
]


@pytest.mark.parametrize(
    ("op", "attributes", "message"), FAULTS, ids=[fault[2] for fault in FAULTS]
)
def test_a_faulty_node_is_refused_by_name(gemmd, op, attributes, message):
    error = gemmd.send("PUT", "/v1/models/m", model(op, [ROWS], **attributes)[0], 400).json()[
        "error"
    ]
    assert message in error
    assert "tested" in error


@pytest.mark.parametrize(
    ("op", "attributes", "rows", "message"),
    [
        (TREE, STUMP, ROWS[:, :2], "features"),
        ("Scaler", {"offset": [1.0, 2, 3]}, ROWS[:, :1], "features"),
        ("SVMClassifier", SVM, ROWS[:, :2], "sizes"),
        ("OneHotEncoder", {"cats_int64s": [0, 1], "zeros": 0}, ROWS, "category"),
    ],
)
def test_rows_that_do_not_fit_are_refused(gemmd, op, attributes, rows, message):
    file, feeds = model(op, [rows], **attributes)
    gemmd.send("PUT", "/v1/models/m", file)
    assert message in gemmd.call("POST", "/v1/run", {"model": "m", "inputs": feeds}, 400)["error"]
