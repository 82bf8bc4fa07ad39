// Makes one product of those that multiply the same value by different weights, as Q, K and V do.
// The value is then packed once, and the threads have more columns to share.
#include "compute/graph/builder.h"

enum { MAX_SIBLINGS = 8, SEARCH_NODES = 256 };

typedef struct {
    const Node *product;
    Value *bias; // or NULL
    Node *end;   // the product, or the node that adds its bias
} Sibling;

// Of the weights.
static int column_axis(const Node *product) {
    return !product->matmul.trans_b;
}

static Dim columns_of(const Node *product) {
    return product->inputs[1]->dims.at[column_axis(product)];
}

typedef enum { PART_SCALE, PART_ZERO_POINT, PART_COUNT } Part;

// Of the weights, or NULL.
static Value *part_of(const Node *product, Part part) {
    const Scaling *scaling = product->inputs[1]->scaling;
    return !scaling ? NULL : part == PART_SCALE ? scaling->scale : scaling->zero_point;
}

static bool is_bias(const Value *value, const Node *product) {
    return graph_is_constant(value) && dims_equal(&value->dims, &(Dims){1, {columns_of(product)}});
}

static bool reads(const Node *node, const Value *root) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->root == root && !node->inputs[i]->strides)
            return true;
    return false;
}

// The element-wise node that would fuse behind this one, or NULL.
static Node *find_follower(const Node *node) {
    const Value *result = node->outputs[0];
    Node *later = result->readers == 1 ? node->next : NULL;
    for (size_t i = 0; later && i < SEARCH_NODES; i++, later = later->next)
        if (reads(later, result))
            return later->primitive == PRIMITIVE_ELEMENTWISE || later->primitive == PRIMITIVE_CAST
                       ? later
                       : NULL;
    return NULL;
}

// A product keeps to itself if more than a bias would fuse behind it.
static bool as_sibling(Node *node, Sibling *sibling) {
    if (node->primitive != PRIMITIVE_PRODUCT)
        return false;
    const Value *b = node->inputs[1];
    *sibling = (Sibling){node, node->inputs[2], node};
    if (!graph_is_constant(b) || b->dims.rank != 2 || !dtype_is_float(b->dtype) ||
        (b->scaling && b->scaling->block[column_axis(node)] != 1) || node->matmul.alpha != 1 ||
        node->outputs[0]->readers == 0 || columns_of(node) <= MAX_DOT_COLUMNS ||
        (sibling->bias && (node->matmul.beta != 1 || !is_bias(sibling->bias, node))))
        return false;
    Node *follower = find_follower(node);
    if (follower && follower->op == OP_ADD && !sibling->bias) {
        bool is_right = follower->inputs[1] == node->outputs[0];
        if (follower->inputs[is_right] != node->outputs[0] ||
            !is_bias(follower->inputs[!is_right], node))
            return false;
        *sibling = (Sibling){node, follower->inputs[!is_right], follower};
        follower = find_follower(follower);
    }
    return !follower;
}

static Dim entries_along_depth(const Value *part, const Node *product) {
    return part->dims.rank ? part->dims.at[!column_axis(product)] : 1;
}

static bool are_quantised_alike(const Node *a, const Node *b) {
    for (Part part = 0; part < PART_COUNT; part++) {
        const Value *first = part_of(a, part), *second = part_of(b, part);
        if (!first != !second ||
            (first && (first->dtype != second->dtype ||
                       entries_along_depth(first, a) != entries_along_depth(second, b))))
            return false;
    }
    const Value *first = a->inputs[1], *second = b->inputs[1];
    int depth_axis = !column_axis(a);
    return first->root->dtype == second->root->dtype &&
           (!first->scaling ||
            first->scaling->block[depth_axis] == second->scaling->block[depth_axis]);
}

static bool can_join(const Sibling *a, const Sibling *b) {
    const Matmul *first = &a->product->matmul, *second = &b->product->matmul;
    return first->trans_a == second->trans_a && first->trans_b == second->trans_b &&
           first->depth_axes == second->depth_axes && !a->bias == !b->bias &&
           a->product->inputs[1]->dtype == b->product->inputs[1]->dtype &&
           (!a->bias || a->bias->dtype == b->bias->dtype) &&
           are_quantised_alike(a->product, b->product);
}

// One for each column, unless all have the same number.
static Value *join_parts(Graph *graph, const Sibling *siblings, size_t count, Part part) {
    Value *first = part_of(siblings[0].product, part), *parts[MAX_SIBLINGS];
    if (!first)
        return NULL;
    int axis = column_axis(siblings[0].product);
    double number = 0, own = 0;
    bool is_shared = value_is_number(first, &number);
    for (size_t i = 0; i < count; i++) {
        Value *value = graph_raise_rank(graph, part_of(siblings[i].product, part), 2);
        is_shared &= value_is_number(value, &own) && own == number;
        Dims dims = value->dims;
        dims.at[axis] = columns_of(siblings[i].product);
        parts[i] = graph_expand(graph, value, &dims);
    }
    return is_shared ? first : graph_concat(graph, parts, count, axis);
}

static Value *join_weights(Graph *graph, const Sibling *siblings, size_t count) {
    const Value *first = siblings[0].product->inputs[1];
    Value *codes[MAX_SIBLINGS];
    for (size_t i = 0; i < count; i++)
        codes[i] = value_codes(graph, siblings[i].product->inputs[1]);
    Value *joined = graph_concat(graph, codes, count, column_axis(siblings[0].product));
    if (!first->scaling)
        return joined;
    Value *scale = join_parts(graph, siblings, count, PART_SCALE);
    return graph_dequantise(graph, joined, scale,
                            join_parts(graph, siblings, count, PART_ZERO_POINT),
                            first->scaling->blocked ? first->scaling->block : NULL, first->dtype);
}

// Each sibling's result becomes a copy of some columns, which its readers will look through.
static void join(Graph *graph, const Sibling *siblings, size_t count) {
    const Node *lead = siblings[0].product;
    Value *biases[MAX_SIBLINGS] = {0};
    for (size_t i = 0; i < count; i++)
        biases[i] = siblings[i].bias;
    graph->builder->origin = lead->origin;
    Value *inputs[] = {lead->inputs[0], join_weights(graph, siblings, count),
                       biases[0] ? graph_concat(graph, biases, count, 0) : NULL};
    Node *product = graph_new_node(graph, PRIMITIVE_PRODUCT, inputs, 3);
    product->lane = lead->lane;
    product->matmul = lead->matmul;
    product->matmul.beta = 1;
    Dims dims = lead->outputs[0]->dims;
    dims.at[dims.rank - 1] = columns_of(product);
    Value *joined = graph_new_output(graph, product, lead->outputs[0]->dtype, &dims);
    graph_append(graph, product);
    for (size_t i = 0, first = 0; i < count; i++) {
        Node *end = siblings[i].end;
        Dim columns = columns_of(siblings[i].product);
        siblings[i].product->outputs[0]->readers = 0; // so that it is not joined again
        Node *copy = graph_new_copy(
            graph, graph_slice(graph, joined, dims.rank - 1, (Dim)first, columns, 1));
        copy->outputs[0] = end->outputs[0];
        copy->origin = end->origin;
        copy->next = end->next;
        *end = *copy;
        first += (size_t)columns;
    }
}

void join_sibling_products(Graph *graph) {
    for (Node **link = &graph->nodes; *link; link = &(*link)->next) {
        Sibling siblings[MAX_SIBLINGS];
        size_t count = 1;
        if (!as_sibling(*link, siblings))
            continue;
        Node *later = (*link)->next;
        for (size_t i = 0; later && i < SEARCH_NODES && count < MAX_SIBLINGS;
             i++, later = later->next)
            count += later->primitive == PRIMITIVE_PRODUCT &&
                     values_are_same(later->inputs[0], (*link)->inputs[0]) &&
                     as_sibling(later, &siblings[count]) && can_join(siblings, &siblings[count]);
        graph->builder->cursor = link;
        if (count > 1)
            join(graph, siblings, count);
    }
}
