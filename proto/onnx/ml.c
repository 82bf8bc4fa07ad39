// The table of the domain ai.onnx.ml, and its operators that prepare features.
#include "proto/onnx/ml.h"

#include <math.h>

static void array_feature_extractor(Lowering *node) {
    Graph *graph = node->graph;
    require_rank(node, 0, 1, MAX_RANK);
    Value *data = node->inputs[0], *indices = node->inputs[1];
    if (data->dims.rank == 1)
        data = ml_rows(node, data->dtype);
    indices = graph_reshape(graph, indices, &(Dims){1, {dims_count(graph, &indices->dims)}});
    node->outputs[0] = graph_gather(graph, data, indices, data->dims.rank - 1);
}

static void binarizer(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Value *exact = x->dtype == DTYPE_FP32 ? x : graph_cast(graph, x, DTYPE_FP64);
    Value *above = graph_binary_scalar(graph, OP_GT, exact, float_attribute(node, "threshold", 0));
    node->outputs[0] = graph_cast(graph, above, x->dtype);
}

// Each input is cut, or filled up with zeros, to the width that is listed for it.
static void feature_vectorizer(Lowering *node) {
    Graph *graph = node->graph;
    Numbers widths =
        ml_counted(node, ml_integers(node, "inputdimensions"), node->input_count, "input");
    Value **parts = lowering_alloc(node, widths.count, sizeof *parts);
    for (size_t i = 0; i < widths.count; i++) {
        if (!node->inputs[i])
            refuse(node, "input %zu is left out", i);
        Value *x = graph_cast(graph, node->inputs[i], DTYPE_FP32);
        int row_axes = x->dims.rank > 1;
        Dim given = dims_product(graph, &x->dims, row_axes, x->dims.rank);
        Dim width = (Dim)ml_index(node, &widths, i, INT32_MAX), kept = dim_min(graph, given, width);
        x = graph_reshape(graph, x, &(Dims){2, {row_axes ? x->dims.at[0] : 1, given}});
        parts[i] =
            graph_pad(graph, graph_slice(graph, x, 1, 0, kept, 1), (Dim[]){0, 0},
                      (Dim[]){0, dim_sub(graph, width, kept)}, graph_scalar(graph, DTYPE_FP32, 0));
    }
    node->outputs[0] = graph_concat(graph, parts, widths.count, 1);
}

// A list with one entry for all features, or one for each.
static Value *for_features(const Lowering *node, Numbers numbers, const Value *x) {
    require_rank(node, 0, 1, MAX_RANK);
    if (numbers.count != 1)
        dim_require_equal(node->graph, x->dims.at[x->dims.rank - 1], (Dim)numbers.count,
                          "the numbers of features that are given and expected");
    return ml_vector(node, numbers, x->dtype);
}

static void imputer(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    bool is_float = dtype_is_float(x->dtype);
    double real = float_attribute(node, "replaced_value_float", 0);
    int64_t whole = integer_attribute(node, "replaced_value_int64", 0);
    Numbers replaced =
        is_float ? (Numbers){"", DTYPE_FP64, &real, 1} : (Numbers){"", DTYPE_INT64, &whole, 1};
    Numbers imputed = is_float ? ml_floats(node, "imputed_value_floats")
                               : ml_integers(node, "imputed_value_int64s");
    if (!imputed.count)
        refuse(node, "an input of %s needs %s", dtype_name(x->dtype), imputed.name);
    Value *is_missing = is_float && isnan(real)
                            ? graph_binary(graph, OP_NE, x, x)
                            : graph_binary(graph, OP_EQ, x, ml_vector(node, replaced, x->dtype));
    node->outputs[0] = graph_select(graph, is_missing, for_features(node, imputed, x), x);
}

// The first input as a float that keeps its digits.
static Value *real_input(const Lowering *node) {
    Value *x = node->inputs[0];
    return graph_cast(node->graph, x, dtype_fits_fp32(x->dtype) ? DTYPE_FP32 : DTYPE_FP64);
}

static void normalizer(Lowering *node) {
    enum { NORM_MAX, NORM_L1, NORM_L2 };
    Graph *graph = node->graph;
    require_rank(node, 0, 1, 2);
    int norm = choice_attribute(node, "norm", "MAX L1 L2");
    Value *x = real_input(node);
    if (norm == NORM_L2) {
        x = graph_normalise(graph, OP_L2_NORMALIZE, x, 1, 0);
    } else {
        // MAX is by the largest value, as specified, where scikit-learn takes the largest
        // magnitude.
        unsigned row = 1U << (x->dims.rank - 1);
        Value *size = norm == NORM_MAX
                          ? graph_reduce(graph, OP_MAX, x, row)
                          : graph_reduce(graph, OP_ADD, graph_unary(graph, OP_ABS, x), row);
        size = graph_select(graph, graph_binary_scalar(graph, OP_EQ, size, 0),
                            graph_scalar(graph, x->dtype, 1), size);
        x = graph_binary(graph, OP_DIV, x, size);
    }
    node->outputs[0] = graph_cast(graph, x, DTYPE_FP32);
}

static void scaler(Lowering *node) {
    Value *x = real_input(node);
    Numbers offset = ml_floats(node, "offset"), scale = ml_floats(node, "scale");
    if (offset.count)
        x = graph_binary(node->graph, OP_SUB, x, for_features(node, offset, x));
    if (scale.count)
        x = graph_binary(node->graph, OP_MUL, x, for_features(node, scale, x));
    node->outputs[0] = graph_cast(node->graph, x, DTYPE_FP32);
}

// A map for each row would only repeat the labels, so the probabilities stay a matrix.
static void zip_map(Lowering *node) {
    node->outputs[0] = node->inputs[0];
}

#define LINEAR "coefficients:F! intercepts:F post_transform:s "
#define SVM                                                                                        \
    "coefficients:F! rho:F support_vectors:F kernel_type:s kernel_params:F post_transform:s "
#define BRANCHES                                                                                   \
    "nodes_featureids:I! nodes_truenodeids:I! nodes_falsenodeids:I! "                              \
    "nodes_missing_value_tracks_true:I "
#define TREES(weights)                                                                             \
    BRANCHES "nodes_treeids:I! nodes_nodeids:I! nodes_modes:S! nodes_values:F "                    \
             "nodes_values_as_tensor:t nodes_hitrates:F nodes_hitrates_as_tensor:t base_values:F " \
             "base_values_as_tensor:t post_transform:s " weights "_treeids:I " weights             \
             "_nodeids:I " weights "_ids:I " weights "_weights:F " weights "_weights_as_tensor:t "

const Operator ML_OPERATORS[] = {
    {"ArrayFeatureExtractor", array_feature_extractor, 1, 2, 2, 1, .carries_labels = true},
    {"Binarizer", binarizer, 1, 1, 1, 1, .attributes = "threshold:f"},
    {"FeatureVectorizer", feature_vectorizer, 1, 1, MANY, 1, .attributes = "inputdimensions:I!"},
    {"Imputer", imputer, 1, 1, 1, 1,
     .attributes = "imputed_value_floats:F imputed_value_int64s:I replaced_value_float:f "
                   "replaced_value_int64:i"},
    {"LabelEncoder", lower_label_encoder, 2, 1, 1, 1,
     .attributes = "keys_int64s:I keys_floats:F keys_strings:S keys_tensor:t values_int64s:I "
                   "values_floats:F values_strings:S values_tensor:t default_int64:i "
                   "default_float:f default_string:s default_tensor:t"},
    {"LinearClassifier", lower_linear_classifier, 1, 1, 1, 2,
     .attributes = LINEAR "classlabels_strings:S classlabels_ints:I multi_class:i"},
    {"LinearRegressor", lower_linear_regressor, 1, 1, 1, 1, .attributes = LINEAR "targets:i"},
    {"Normalizer", normalizer, 1, 1, 1, 1, .attributes = "norm:s"},
    {"OneHotEncoder", lower_one_hot_encoder, 1, 1, 1, 1,
     .attributes = "cats_int64s:I cats_strings:S zeros:i"},
    {"Scaler", scaler, 1, 1, 1, 1, .attributes = "offset:F scale:F"},
    {"SVMClassifier", lower_svm_classifier, 1, 1, 1, 2,
     .attributes =
         SVM "classlabels_strings:S classlabels_ints:I vectors_per_class:I prob_a:F prob_b:F"},
    {"SVMRegressor", lower_svm_regressor, 1, 1, 1, 1, .attributes = SVM "n_supports:i one_class:i"},
    {"TreeEnsemble", lower_tree_ensemble, 5, 1, 1, 1,
     .attributes = BRANCHES "nodes_modes:t! nodes_splits:t! nodes_trueleafs:I! nodes_falseleafs:I! "
                            "nodes_hitrates:t membership_values:t tree_roots:I! leaf_targetids:I! "
                            "leaf_weights:t! n_targets:i aggregate_function:i post_transform:i"},
    {"TreeEnsembleClassifier", lower_tree_classifier, 1, 1, 1, 2,
     .attributes = TREES("class") "classlabels_strings:S classlabels_int64s:I"},
    {"TreeEnsembleRegressor", lower_tree_regressor, 1, 1, 1, 1,
     .attributes = TREES("target") "n_targets:i aggregate_function:s"},
    {"ZipMap", zip_map, 1, 1, 1, 1, .attributes = "classlabels_strings:S classlabels_int64s:I"},
    {0},
};
