// How scores become probabilities and labels, and the linear models, which need little else.
#include <math.h>

#include "proto/onnx/ml.h"

PostTransform ml_post_transform(const Lowering *node) {
    return choice_attribute(node, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

// A softmax in which a score of 0, to within fp32's rounding, stays 0.
static Value *softmax_of_nonzero(Graph *graph, Value *scores) {
    Value *is_zero = graph_binary_scalar(graph, OP_LE, graph_unary(graph, OP_ABS, scores), 1e-7);
    scores = graph_select(graph, is_zero, graph_scalar(graph, scores->dtype, -INFINITY), scores);
    return graph_select(graph, is_zero, graph_scalar(graph, scores->dtype, 0),
                        graph_normalise(graph, OP_SOFTMAX, scores, 1, 0));
}

Value *ml_transformed(const Lowering *node, Value *scores, PostTransform transform) {
    switch (transform) {
    case POST_NONE: return scores;
    case POST_SOFTMAX: return graph_normalise(node->graph, OP_SOFTMAX, scores, 1, 0);
    case POST_LOGISTIC: return graph_unary(node->graph, OP_SIGMOID, scores);
    case POST_SOFTMAX_ZERO: return softmax_of_nonzero(node->graph, scores);
    default: refuse(node, "the post_transform PROBIT is not supported");
    }
}

Classes ml_classes(const Lowering *node, const char *integers) {
    Classes classes = {.strings = strings_attribute(node, "classlabels_strings"),
                       .integers = ml_integers(node, integers)};
    if (!classes.strings.count == !classes.integers.count)
        refuse(node, "it needs either classlabels_strings or %s", integers);
    classes.count = classes.strings.count + classes.integers.count;
    return classes;
}

Value *ml_both_scores(const Lowering *node, Value *second, double total) {
    Graph *graph = node->graph;
    Value *first = graph_binary(graph, OP_SUB, graph_scalar(graph, second->dtype, total), second);
    return graph_concat(graph, (Value *[]){first, second}, 2, 1);
}

void ml_classify(Lowering *node, const Classes *classes, Value *votes, Value *scores) {
    Graph *graph = node->graph;
    Value *best = graph_reshape(graph, graph_reduce(graph, OP_ARG_MAX, votes, 1U << 1),
                                &(Dims){1, {votes->dims.at[0]}});
    node->labels = classes->strings;
    node->outputs[0] =
        classes->strings.count
            ? best
            : graph_gather(graph, ml_vector(node, classes->integers, DTYPE_INT64), best, 0);
    node->outputs[1] =
        graph_cast(graph, ml_transformed(node, scores, ml_post_transform(node)), DTYPE_FP32);
}

Value *ml_affine(const Lowering *node, Value *rows, size_t columns, const char *intercepts) {
    Value *weights = ml_matrix(node, ml_floats(node, "coefficients"), rows->dtype, columns);
    Numbers bias = ml_floats(node, intercepts);
    if (bias.count > 1)
        ml_counted(node, bias, columns, "score");
    return graph_product(node->graph, rows, weights,
                         bias.count ? ml_vector(node, bias, rows->dtype) : NULL,
                         (Matmul){.alpha = 1, .beta = 1, .trans_b = true});
}

void lower_linear_classifier(Lowering *node) {
    Classes classes = ml_classes(node, "classlabels_ints");
    bool has_one_score = classes.count == 2 && floats_attribute(node, "intercepts").count == 1;
    Value *scores =
        ml_affine(node, ml_rows(node, DTYPE_FP32), has_one_score ? 1 : classes.count, "intercepts");
    if (has_one_score)
        scores = ml_both_scores(node, scores, 0);
    ml_classify(node, &classes, scores, scores);
}

void lower_linear_regressor(Lowering *node) {
    int64_t targets = integer_attribute(node, "targets", 1);
    if (targets < 1)
        refuse(node, "targets must be at least 1");
    Value *scores = ml_affine(node, ml_rows(node, DTYPE_FP32), targets, "intercepts");
    node->outputs[0] = ml_transformed(node, scores, ml_post_transform(node));
}
