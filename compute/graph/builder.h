// What the files that build a graph share.
#pragma once

#include <setjmp.h>

#include "compute/graph/build.h"

struct Builder {
    jmp_buf exit;
    GraphOptions *options;
    Error *error;
    const Origin *origin;
    Node **cursor; // the link at which the next node goes in
    size_t input_capacity, output_capacity, known_capacity;
    Tensor **known; // for each input
    // Folding may take memory and time in proportion to the constants that the reader gave.
    size_t given_bytes, folded_bytes;
    double folded_values;
};

// Leaves the build with the error as it is.
noreturn void graph_stop(Graph *graph, const Error *error);

// An array of `count` items, with room for one more.
void *graph_grow(Graph *graph, void *items, size_t count, size_t *capacity, size_t size);

// Makes a root a constant, and takes over the tensor.
void graph_hold(Graph *graph, Value *root, Tensor *tensor);

// Adds the node as it is, with no folding.
void graph_append(Graph *graph, Node *node);

// In which a dtype is computed.
DType lane_of(DType dtype);

void require_floats(Graph *graph, const Value *value);

// Of sequences that lie end to end: a list of int64 in order.
Value *check_offsets(Graph *graph, Value *offsets);

// How a value reads its root. An axis of size 1 has stride 0.
typedef struct {
    Dims dims;
    Dim strides[MAX_RANK], offset;
} Access;

Access value_access(Graph *graph, const Value *value);

// The root of `like`, read in another way. It keeps the scaling, which must suit.
Value *value_restride(Graph *graph, const Value *like, const Access *access);

// The reverse of value_codes.
Value *value_with_scaling(Graph *graph, const Value *codes, const Scaling *scaling, DType dtype);

// `value` as it would read `source` in place of its root, whose shape that has. NULL where no
// strides can say so.
Value *value_rebase(Graph *graph, const Value *value, Value *source);

// Whether the value is a transposition that needs `order` to be read in the order of memory.
bool value_is_permuted(Graph *graph, const Value *value, int order[MAX_RANK]);
Value *graph_untranspose(Graph *graph, Value *value, const int *order);

// With axes of size 1 in front.
Value *graph_raise_rank(Graph *graph, Value *value, int rank);

// Whether two values read the same memory in the same way.
bool values_are_same(const Value *a, const Value *b);

// Whether the value is one constant number, which it then gives.
bool value_is_number(const Value *value, double *number);

// A cast that changes nothing, and so gives a root.
Node *graph_new_copy(Graph *graph, Value *value);
bool node_is_copy(const Node *node);

// The same values as a view of what their root is a copy of, where there is such a view.
Value *value_before_copy(Graph *graph, Value *value);

// Folding. Each returns NULL, or false, where the node has to run in each job.

bool fold_constants(Graph *graph, Node *node);
Value *fold_sizes(Graph *graph, const Node *node);

// Whether the value is a few integers that are constant, or made of Dims.
bool value_is_sizes(const Value *value);
const Dim *value_read_sizes(Graph *graph, const Value *value, size_t *count);

// Recognising. Each returns one node that gives what a spelt-out form would, or NULL.

Value *recognise_activation(Graph *graph, const Node *node);
Value *recognise_normalisation(Graph *graph, const Node *node);
Value *recognise_scaled_product(Graph *graph, const Node *node);
Value *recognise_attention(Graph *graph, Value *weights, Value *v);

// The node that gives the value, if that is a root and the node has this primitive and op.
const Node *made_by(const Value *value, Primitive primitive, int op);

// The passes over a whole graph, once it is built.

void graph_finish(Graph *graph);
void join_sibling_products(Graph *graph);
void prepare_weights(Graph *graph);
