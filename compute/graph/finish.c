// The passes over a whole graph, in their order.
#include "compute/graph/apart.h"
#include "compute/graph/builder.h"

static bool is_needed(const Node *node) {
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++)
        if (node->outputs[i]->readers > 0 && !node->outputs[i]->constant)
            return true;
    return false;
}

// Also counts the readers of every root.
static void drop_unneeded_nodes(Graph *graph) {
    graph_count_outputs(graph);
    Node *reversed = NULL;
    for (Node *node = graph->nodes, *next; node; node = next) {
        next = node->next;
        node->next = reversed;
        reversed = node;
    }
    graph->nodes = NULL;
    graph->node_count = 0;
    for (Node *node = reversed, *earlier; node; node = earlier) {
        earlier = node->next;
        if (!is_needed(node))
            continue;
        node_count_reads(node);
        node->next = graph->nodes;
        graph->nodes = node;
        graph->node_count++;
    }
}

static void drop_unneeded_constants(Graph *graph) {
    for (Value **link = &graph->constants; *link;) {
        Value *value = *link;
        if (value->readers > 0) {
            link = &value->next_constant;
            continue;
        }
        tensor_release(value->constant);
        value->constant = NULL;
        *link = value->next_constant;
    }
}

static bool must_be_dense(const Node *node, size_t input) {
    return (node->primitive == PRIMITIVE_PRODUCT && input == 1) ||
           (node->primitive == PRIMITIVE_REDUCE && input == 1) ||
           (node->primitive == PRIMITIVE_ATTENTION && input == ATTENTION_OFFSETS) ||
           node->primitive > PRIMITIVE_SIZES;
}

// A copy that one reshape needed is often undone by the next.
static void look_through_copies(Graph *graph) {
    for (Node *node = graph->nodes; node; node = node->next)
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && !must_be_dense(node, i))
                node->inputs[i] = value_before_copy(graph, node->inputs[i]);
}

static void check_size(Graph *graph, const Value *value) {
    size_t limit = graph->builder->options->max_value_bytes;
    if (!limit || !dims_are_fixed(&value->dims))
        return;
    Shape shape = dims_as_shape(&value->dims);
    size_t bytes = dtype_bytes(value->dtype, shape_count(&shape));
    if (bytes > limit)
        graph_refuse(graph, ERROR_TOO_LARGE,
                     "the result would be %s %s, %zu bytes, over the limit of %zu (--max-result)",
                     dtype_name(value->dtype), shape_text(&shape).text, bytes, limit);
}

void graph_finish(Graph *graph) {
    const GraphOptions *options = graph->builder->options;
    drop_unneeded_nodes(graph);
    drop_unneeded_constants(graph);
    if (graph->rewriting == REWRITE_FREELY) {
        if (!options->single_use)
            join_sibling_products(graph);
        look_through_copies(graph);
        drop_unneeded_nodes(graph);
        drop_unneeded_constants(graph);
    }
    prepare_weights(graph);
    drop_unneeded_nodes(graph);
    drop_unneeded_constants(graph);
    for (Node *node = graph->nodes; node; node = node->next) {
        graph->builder->origin = node->origin;
        check_size(graph, node->outputs[0]);
    }
    for (Value *value = graph->constants; value && !options->single_use;
         value = value->next_constant)
        value->constant->stored = true;
    graph->keeps_rows_apart = graph->offsets || (!options->single_use && inputs_stay_apart(graph));
}
