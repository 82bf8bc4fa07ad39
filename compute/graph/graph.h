// A graph is values, and the nodes that compute them. build.h makes one, and then it never changes.
#pragma once

#include "compute/base/pool.h"
#include "compute/graph/attention.h"
#include "compute/graph/dim.h"
#include "compute/graph/op.h"
#include "compute/tensor/tensor.h"

typedef struct Value Value;
typedef struct Node Node;

// Makes a view stand for (data - zero_point) * scale, as Quantisation does for a tensor.
typedef struct {
    Value *scale, *zero_point;
    Shift shift;
    bool blocked;
    size_t block[MAX_RANK];
} Scaling;

// A root has memory, in row-major order: it is a constant, an input or the output of a node.
// A view is another way to read a root, and costs nothing.
struct Value {
    DType dtype; // with a scaling, of what it stands for; the data has the root's
    Dims dims;
    Value *root; // itself, unless it is a view

    // A root has one of these.
    Tensor *constant;
    Node *node;
    size_t input; // from 1

    // A view's. `strides` is NULL where it reads all of the root in order.
    const Dim *strides;
    Dim offset;
    const Scaling *scaling;

    // For whoever walks the graph: how often a root is read, and where a plan keeps it.
    size_t readers, slot;
    Value *next_constant;
    bool is_activation; // an fp32 root that a GPU may keep in 16 bits: see plan/activations.h
};

// X(NAME, name). The inputs of each are listed at the function of build.h that makes it.
#define PRIMITIVES(X)                                                                              \
    X(ELEMENTWISE, elementwise)                                                                    \
    X(CAST, cast)                                                                                  \
    X(SELECT, select)                                                                              \
    X(PRODUCT, matmul)                                                                             \
    X(ATTENTION, attention)                                                                        \
    X(NORMALISE, normalise)                                                                        \
    X(REDUCE, reduce)                                                                              \
    X(SCAN, scan)                                                                                  \
    X(TOP_K, top_k)                                                                                \
    X(FIT_SCALES, fit_scales)                                                                      \
    X(SEARCH, search)                                                                              \
    X(GATHER, gather)                                                                              \
    X(SCATTER, scatter)                                                                            \
    X(ASSEMBLE, assemble)                                                                          \
    X(RANGE, range)                                                                                \
    X(SIZES, sizes)                                                                                \
    X(TREES, trees)                                                                                \
    X(COUPLE, couple)

#define PRIMITIVE_CONSTANT(NAME, name) PRIMITIVE_##NAME,
typedef enum { PRIMITIVES(PRIMITIVE_CONSTANT) PRIMITIVE_COUNT } Primitive;

// Where a node comes from, for errors and listings. Either may be NULL.
typedef struct {
    const char *field; // of a request
    const char *label; // such as `node "dense/MatMul" (MatMul)`
} Origin;

// alpha * a * b + beta * c, with numpy's rules for batches and vectors.
typedef struct {
    double alpha, beta;
    bool trans_a, trans_b;
    int depth_axes; // if over 1, so many last axes of a make up K, and b is one matrix
} Matmul;

// Of one matrix product. A 1-D operand has one row or one column.
typedef struct {
    size_t rows, columns;
    size_t depth, b_depth; // equal once the shapes are checked
} MatmulSizes;
MatmulSizes matmul_sizes(const Shape *a, const Shape *b, const Matmul *matmul);

// A CPU may take the sums of a product with so few columns in another order.
enum { MAX_DOT_COLUMNS = 4 };

// The deepest product of bytes that always fits int32: 255 * 255 * 33025 < 2^31.
enum { MAX_INT32_DEPTH = 33025 };

// The inputs of an attention node. Rule i has its operand at ATTENTION_RULES + i.
enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_OFFSETS, ATTENTION_RULES };

// Those of a top_k node. All but the first may be NULL.
enum { TOP_K_VALUES, TOP_K_MASK, TOP_K_ALLOW, TOP_K_DENY, TOP_K_INPUTS };

enum { MAX_NODE_OUTPUTS = 2 };

struct Node {
    Primitive primitive;
    int op;     // which one, where the primitive has several: see op.h
    DType lane; // what it computes in: fp32, fp64, int64 or uint64
    Value **inputs;
    size_t input_count; // some may be NULL
    Value *outputs[MAX_NODE_OUTPUTS];
    const Origin *origin;
    double value_us; // for each value that it makes, where that is far more than usual
    Node *next;
    union {
        Matmul matmul;
        const Attention *attention;
        struct {
            const size_t *block; // of the scale and zero point, or NULL
            bool overflows;      // an 8-bit float does not saturate
            DType codes;         // fit_scales: what they are for
        } cast;                  // and fit_scales
        struct {
            int count, inner; // the axes that it works along, and the axes after those
            double epsilon;
        } axes;            // normalise, reduce and scan
        bool smallest;     // top_k
        const Dim *dims;   // sizes: each value. assemble: where each input starts in the output.
        const void *table; // whatever else a primitive needs
    };
};

typedef struct {
    const char *name;
    Value *value;
    // Where an output stands for strings: each of its values is an index of these.
    const char *const *labels;
    size_t label_count;
} Port;

typedef struct Formulas Formulas;
typedef struct Builder Builder;

// How far the engine may depart from the nodes as a reader wrote them.
typedef enum {
    REWRITE_FREELY,
    REWRITE_BY_FUSING, // a list of steps: each of them runs, and a cast's result is stored
    REWRITE_NOTHING,   // but for folding, and dropping what no output needs
} Rewriting;

struct Graph {
    Pool pool; // holds all of the graph
    Port *inputs, *outputs;
    size_t input_count, output_count;
    Node *nodes; // each after those that it reads
    size_t node_count;
    Value *constants;
    Formulas *formulas;
    size_t formula_count;
    Rewriting rewriting;

    // Jobs may be laid end to end along the first axis of their inputs and outputs: see apart.h.
    bool keeps_rows_apart;
    const Value *offsets, *places; // see graph_declare_sequences

    Builder *builder; // while it is being built
};

// Accepts NULL.
void graph_destroy(Graph *graph);

// Its op, such as "gelu", or else its primitive.
const char *node_name(const Node *node);

// An error whose field and message say where the node comes from. Always false.
bool origin_fail(const Origin *origin, Error *error, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// For a fit_scales node that met a value which is not finite. Always false.
bool fit_scales_refuse(const Node *node, Error *error);

// For a gather or a scatter. Always false.
bool index_refuse(const Node *node, int64_t index, size_t limit, Error *error);

// Checks the offsets of sequences that lie end to end in `rows` rows, and finds the longest.
bool offsets_check(const Node *node, const Tensor *offsets, size_t rows, size_t *longest,
                   Error *error);

// For a sequence that is longer than an operand of attention reaches. Always false.
bool reach_refuse(const Node *node, size_t longest, size_t reach, Error *error);

// The roots whose memory is read through a value: its own, and those of its scaling. Accepts NULL.
enum { MAX_VALUE_ROOTS = 3 };
size_t value_roots(const Value *value, Value *roots[MAX_VALUE_ROOTS]);

// Calls `visit` for each root that the node reads, once for each time that it does.
void node_visit_roots(const Node *node, void (*visit)(Value *root, void *context), void *context);

// The first starts `readers` afresh, with the graph's outputs alone. The second adds a node.
void graph_count_outputs(Graph *graph);
void node_count_reads(const Node *node);
