// Adds a node that couples pairwise probabilities.
#include "compute/graph/coupling.h"

#include "compute/graph/build.h"

static const double RIVAL_US = 0.02; // for a class against one other, in the usual few sweeps

Value *graph_couple(Graph *graph, Value *pairs, size_t classes) {
    if (classes < 2 || classes > MAX_COUPLED_CLASSES)
        graph_refuse(graph, ERROR_INVALID_DATA, "probabilities need from 2 to %d classes, not %zu",
                     MAX_COUPLED_CLASSES, classes);
    dim_require_equal(graph, pairs->dims.at[1], (Dim)(classes * (classes - 1) / 2),
                      "the numbers of probabilities and of pairs of classes");
    Value *input = graph_dense(graph, graph_cast(graph, pairs, DTYPE_FP64));
    Node *node = graph_new_node(graph, PRIMITIVE_COUPLE, &input, 1);
    node->lane = DTYPE_FP64;
    node->value_us = (double)classes * RIVAL_US;
    graph_new_output(graph, node, DTYPE_FP64, &(Dims){2, {pairs->dims.at[0], (Dim)classes}});
    return graph_add(graph, node);
}
