// Support vector machines, in libsvm's layout. They are computed in fp64, because a distance that
// is found from a product loses most of its digits where the features are far from 0.
#include "compute/graph/coupling.h"
#include "proto/onnx/ml.h"

enum { KERNEL_LINEAR, KERNEL_POLY, KERNEL_RBF, KERNEL_SIGMOID };
enum { MAX_SVM_CLASSES = 1024 };

static Value *times_transposed(Graph *graph, Value *left, Value *right) {
    return graph_product(graph, left, right, NULL,
                         (Matmul){.alpha = 1, .beta = 1, .trans_b = true});
}

static Value *squared_norms(Graph *graph, Value *rows) {
    return graph_reduce(graph, OP_ADD, graph_binary(graph, OP_MUL, rows, rows), 1U << 1);
}

// The kernel of each row with each support vector.
static Value *similarities(const Lowering *node, size_t vector_count) {
    Graph *graph = node->graph;
    int kernel = choice_attribute(node, "kernel_type", "LINEAR POLY RBF SIGMOID");
    Floats given = floats_attribute(node, "kernel_params");
    if (given.count != 0 && given.count != 3)
        refuse(node, "kernel_params must be gamma, coef0 and degree");
    const float *parameters = given.count ? given.at : (const float[3]){0};
    double gamma = parameters[0], offset = parameters[1], degree = parameters[2];

    Value *rows = ml_rows(node, DTYPE_FP64);
    Value *vectors = ml_matrix(node, ml_floats(node, "support_vectors"), DTYPE_FP64, vector_count);
    if (kernel == KERNEL_RBF) {
        Value *of_rows = squared_norms(graph, rows);
        Value *of_vectors = graph_move_axis(graph, squared_norms(graph, vectors), 0, 1);
        Value *sum = graph_binary_scalar(graph, OP_MUL, times_transposed(graph, rows, vectors), -2);
        sum = graph_binary(graph, OP_ADD, graph_binary(graph, OP_ADD, sum, of_rows), of_vectors);
        return graph_unary(graph, OP_EXP, graph_binary_scalar(graph, OP_MUL, sum, -gamma));
    }
    Value *dots = times_transposed(graph, rows, vectors);
    if (kernel == KERNEL_LINEAR)
        return dots;
    dots =
        graph_binary_scalar(graph, OP_ADD, graph_binary_scalar(graph, OP_MUL, dots, gamma), offset);
    return kernel == KERNEL_POLY ? graph_binary_scalar(graph, OP_POW, dots, degree)
                                 : graph_unary(graph, OP_TANH, dots);
}

void lower_svm_regressor(Lowering *node) {
    Graph *graph = node->graph;
    int64_t vector_count = integer_attribute(node, "n_supports", 0);
    if (vector_count < 0)
        refuse(node, "n_supports may not be negative");
    Value *rows = vector_count ? similarities(node, vector_count) : ml_rows(node, DTYPE_FP64);
    Value *score = ml_affine(node, rows, 1, "rho");
    if (flag_attribute(node, "one_class", false))
        score =
            graph_select(graph, graph_binary_scalar(graph, OP_GT, score, 0),
                         graph_scalar(graph, DTYPE_FP64, 1), graph_scalar(graph, DTYPE_FP64, -1));
    node->outputs[0] =
        graph_cast(graph, ml_transformed(node, score, ml_post_transform(node)), DTYPE_FP32);
}

// Each class has a duel with each other one. A table of sides has a row for each class and a column
// for each of its rivals, so that a duel is in it twice.
typedef struct {
    size_t classes, count;
    Value *first_sides, *second_sides; // for each duel, its places in such a table
    Value *of_side;                    // a table of the duels
    Value *is_first;                   // and one of whether the class is the first of its duel
} Duels;

static Duels list_duels(Graph *graph, size_t classes) {
    Shape list = {1, {classes * (classes - 1) / 2}}, table = {2, {classes, classes - 1}};
    Duels duels = {classes,
                   list.dims[0],
                   graph_new_constant(graph, DTYPE_INT64, &list),
                   graph_new_constant(graph, DTYPE_INT64, &list),
                   graph_new_constant(graph, DTYPE_INT64, &table),
                   graph_new_constant(graph, DTYPE_BOOL, &table)};
    int64_t *firsts = duels.first_sides->constant->data, *of_side = duels.of_side->constant->data;
    int64_t *seconds = duels.second_sides->constant->data, duel = 0;
    bool *is_first = duels.is_first->constant->data;
    for (size_t first = 0; first < classes; first++)
        for (size_t second = first + 1; second < classes; second++, duel++) {
            firsts[duel] = first * (classes - 1) + second - 1;
            seconds[duel] = second * (classes - 1) + first;
            of_side[firsts[duel]] = of_side[seconds[duel]] = duel;
            is_first[firsts[duel]] = true;
            is_first[seconds[duel]] = false;
        }
    return duels;
}

static Value *one_for_each_duel(const Lowering *node, const char *name, const Duels *duels) {
    Numbers numbers = ml_counted(node, ml_floats(node, name), duels->count, "pair of classes");
    return ml_vector(node, numbers, DTYPE_FP64);
}

// Positive where the first class of the duel wins.
static Value *duel_scores(const Lowering *node, const Duels *duels, const Numbers *class_sizes) {
    Graph *graph = node->graph;
    size_t rivals = duels->classes - 1, vector_count = 0;
    Value *coefficients = ml_matrix(node, ml_floats(node, "coefficients"), DTYPE_FP64, rivals);
    for (size_t i = 0; i < duels->classes; i++)
        vector_count += ml_index(node, class_sizes, i, coefficients->dims.at[1] + 1);
    ml_counted(node, ml_floats(node, "coefficients"), vector_count * rivals,
               "support vector and rival class");

    Value *kernels = similarities(node, vector_count);
    Value **sides = lowering_alloc(node, duels->classes, sizeof *sides);
    Dim start = 0;
    for (size_t i = 0; i < duels->classes; i++) {
        Dim count = (Dim)ml_number(class_sizes, i);
        sides[i] = times_transposed(graph, graph_slice(graph, kernels, 1, start, count, 1),
                                    graph_slice(graph, coefficients, 1, start, count, 1));
        start += count;
    }
    Value *table = graph_concat(graph, sides, duels->classes, 1);
    Value *sums = graph_binary(graph, OP_ADD, graph_gather(graph, table, duels->first_sides, 1),
                               graph_gather(graph, table, duels->second_sides, 1));
    return graph_binary(graph, OP_ADD, sums, one_for_each_duel(node, "rho", duels));
}

static Value *count_wins(Graph *graph, const Duels *duels, Value *scores) {
    Value *first_wins =
        graph_binary_scalar(graph, OP_GT, graph_gather(graph, scores, duels->of_side, 1), 0);
    Value *wins = graph_binary(graph, OP_EQ, first_wins, duels->is_first);
    return graph_reshape(graph,
                         graph_reduce(graph, OP_ADD, graph_cast(graph, wins, DTYPE_FP32), 1U << 2),
                         &(Dims){2, {scores->dims.at[0], (Dim)duels->classes}});
}

// Platt's scaling of each duel, kept as far from 0 and 1 as libsvm keeps it.
static Value *probabilities(const Lowering *node, const Duels *duels, Value *scores) {
    Graph *graph = node->graph;
    const double least = 1e-7;
    scores = graph_binary(graph, OP_MUL, scores, one_for_each_duel(node, "prob_a", duels));
    scores = graph_binary(graph, OP_ADD, scores, one_for_each_duel(node, "prob_b", duels));
    Value *pairs = graph_unary(graph, OP_SIGMOID, graph_binary_scalar(graph, OP_MUL, scores, -1));
    pairs = graph_binary_scalar(graph, OP_MAX, pairs, least);
    return graph_couple(graph, graph_binary_scalar(graph, OP_MIN, pairs, 1 - least),
                        duels->classes);
}

void lower_svm_classifier(Lowering *node) {
    Classes classes = ml_classes(node, "classlabels_ints");
    Numbers class_sizes = ml_integers(node, "vectors_per_class");
    if (!class_sizes.count) {
        Value *scores = ml_affine(node, ml_rows(node, DTYPE_FP64), classes.count, "rho");
        ml_classify(node, &classes, scores, scores);
        return;
    }
    if (classes.count < 2 || classes.count > MAX_SVM_CLASSES)
        refuse(node, "it has %zu classes, and may have from 2 to %d", classes.count,
               MAX_SVM_CLASSES);
    ml_counted(node, class_sizes, classes.count, "class");
    Duels duels = list_duels(node->graph, classes.count);
    Value *scores = duel_scores(node, &duels, &class_sizes);
    Value *wins = count_wins(node->graph, &duels, scores);
    if (floats_attribute(node, "prob_a").count || floats_attribute(node, "prob_b").count)
        scores = probabilities(node, &duels, scores);
    else if (classes.count == 2)
        scores = ml_both_scores(node, scores, 0);
    ml_classify(node, &classes, wins, scores);
}
