// What can be asked of a finished graph.
#include "compute/graph/graph.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "compute/base/checked.h"

void graph_destroy(Graph *graph) {
    if (!graph)
        return;
    for (Value *value = graph->constants; value; value = value->next_constant)
        tensor_release(value->constant);
    pool_free(&graph->pool);
}

MatmulSizes matmul_sizes(const Shape *a, const Shape *b, const Matmul *matmul) {
    MatmulSizes sizes = {1, 1, shape_columns(a), shape_columns(b)};
    if (a->rank > 1) {
        int last = a->rank - 1;
        sizes.depth = a->dims[last - matmul->trans_a];
        while (a->rank - last < matmul->depth_axes)
            sizes.depth *= a->dims[--last];
        sizes.rows = a->dims[last - 1 + matmul->trans_a];
    }
    if (b->rank > 1) {
        sizes.b_depth = b->dims[b->rank - 2 + matmul->trans_b];
        sizes.columns = b->dims[b->rank - 1 - matmul->trans_b];
    }
    return sizes;
}

#define PRIMITIVE_NAME(NAME, name) #name,

const char *node_name(const Node *node) {
    static const char *const NAMES[] = {PRIMITIVES(PRIMITIVE_NAME)};
    if (node->primitive == PRIMITIVE_REDUCE && (node->op == OP_ADD || node->op == OP_MUL))
        return node->op == OP_ADD ? "sum" : "product";
    bool has_op = node->primitive == PRIMITIVE_ELEMENTWISE ||
                  node->primitive == PRIMITIVE_NORMALISE || node->primitive == PRIMITIVE_REDUCE;
    return has_op ? OPS[node->op].name : NAMES[node->primitive];
}

bool origin_fail(const Origin *origin, Error *error, ErrorCode code, const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *label = origin->label;
    return fail(error, code, origin->field, "%s%s%s", label ? label : "", label ? ": " : "",
                message);
}

bool fit_scales_refuse(const Node *node, Error *error) {
    const Origin *origin = node->origin;
    FieldPath path =
        field_path(origin->field ? origin->field : "", origin->label ? "" : "to.scale");
    return origin_fail(&(Origin){path.text, origin->label}, error, ERROR_INVALID_VALUE,
                       "a scale of \"auto\" needs values that are finite in fp32, and these hold "
                       "NaN or Infinity");
}

bool index_refuse(const Node *node, int64_t index, size_t limit, Error *error) {
    return origin_fail(node->origin, error, ERROR_INVALID_VALUE,
                       "the index %" PRId64 " is out of range for an axis of size %zu", index,
                       limit);
}

bool offsets_check(const Node *node, const Tensor *offsets, size_t rows, size_t *longest,
                   Error *error) {
    const int64_t *starts = offsets->data;
    size_t last = shape_count(&offsets->shape) - 1;
    bool sound = starts[0] == 0 && starts[last] == (int64_t)rows;
    *longest = 0;
    for (size_t i = 0; i < last && sound; i++) {
        sound = starts[i] <= starts[i + 1];
        *longest = size_max(*longest, (size_t)starts[i + 1] - (size_t)starts[i]);
    }
    return sound || origin_fail(node->origin, error, ERROR_INVALID_VALUE,
                                "the offsets must rise from 0 to the number of rows, %zu", rows);
}

bool reach_refuse(const Node *node, size_t longest, size_t reach, Error *error) {
    return origin_fail(node->origin, error, ERROR_SHAPE_MISMATCH,
                       "a sequence has %zu rows, and the model takes %zu at most", longest, reach);
}

size_t value_roots(const Value *value, Value *roots[MAX_VALUE_ROOTS]) {
    size_t count = 0;
    if (value)
        roots[count++] = value->root;
    if (value && value->scaling && value->scaling->scale)
        roots[count++] = value->scaling->scale->root;
    if (value && value->scaling && value->scaling->zero_point)
        roots[count++] = value->scaling->zero_point->root;
    return count;
}

void node_visit_roots(const Node *node, void (*visit)(Value *root, void *context), void *context) {
    for (size_t i = 0; i < node->input_count; i++) {
        Value *roots[MAX_VALUE_ROOTS];
        for (size_t count = value_roots(node->inputs[i], roots); count > 0; count--)
            visit(roots[count - 1], context);
    }
}

static void add_reader(Value *root, void *context) {
    (void)context;
    root->readers++;
}

void node_count_reads(const Node *node) {
    node_visit_roots(node, add_reader, NULL);
}

void graph_count_outputs(Graph *graph) {
    for (Value *value = graph->constants; value; value = value->next_constant)
        value->readers = 0;
    for (Node *node = graph->nodes; node; node = node->next)
        for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++)
            node->outputs[i]->readers = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        Value *roots[MAX_VALUE_ROOTS];
        for (size_t count = value_roots(graph->outputs[i].value, roots); count > 0; count--)
            roots[count - 1]->readers++;
    }
}
