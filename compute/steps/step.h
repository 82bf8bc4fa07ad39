// One step of a program, and what can be told from it alone.
#pragma once

#include "compute/graph/op.h"
#include "compute/tensor/quantisation.h"
#include "compute/tensor/value_type.h"

enum { VARIABLE_SIZE = 64 };

// A tensor, or the named result of an earlier step, or absent.
typedef struct {
    Tensor *tensor;
    char variable[VARIABLE_SIZE];
    int value; // set by program_check for a variable: see Step.source
} Operand;

typedef struct {
    DType dtype; // DTYPE_NONE: no target
    QuantisationSpec quantisation;
    bool overflows; // "saturate": false
} Target;

typedef struct {
    Op op;
    char field[32]; // where the client wrote it: "steps[2]", or "" for the request's own fields
    char as[VARIABLE_SIZE], from[VARIABLE_SIZE];

    // matmul: b and c. Element-wise: other. layer_norm: weight and bias.
    Operand operand, addend;
    double alpha, beta; // start at 1
    bool trans_a, trans_b;
    bool swap;
    double epsilon; // starts at 1e-5
    Target to;      // cast
    struct {
        size_t k;
        bool smallest;
        Tensor *mask, *allow, *deny;
    } top_k;

    // Set by program_check.
    int source; // the value it starts from: 0 is the input, i + 1 the result of step i
    DType lane; // what it computes in: fp32, fp64 or int64
    ValueType result;
    Quantisation quantisation; // cast: `to`, resolved
    int last_reader;           // the last step that reads its result; step_count for the answer
    bool fuses; // only the next step reads it, value by value, so it need never exist whole
} Step;

void target_clear(Target *target);

static inline bool step_works_on_rows(const Step *step) {
    return OPS[step->op].form == FORM_ROW || OPS[step->op].form == FORM_LAYER_NORM;
}

static inline bool operand_is_given(const Operand *operand) {
    return operand->tensor || *operand->variable;
}

// Whether a matmul reads c.
static inline bool matmul_adds(const Step *step) {
    return operand_is_given(&step->addend) && step->beta != 0;
}

// Of one matrix product. A 1-D operand has one row or one column.
typedef struct {
    size_t rows, columns;
    size_t depth, b_depth; // equal once the step is checked
} MatmulSizes;
MatmulSizes matmul_sizes(const Shape *a, const Shape *b, const Step *step);

// The deepest product of bytes that always fits int32: 255 * 255 * 33025 < 2^31.
enum { MAX_INT32_DEPTH = 33025 };

// The names under which the client wrote a step and its operands.
const char *step_label(const Step *step);
const char *operand_key(const Step *step);
const char *addend_key(const Step *step);

// Fills in the error for an automatic scale that met a value that is not finite. Always false.
bool step_refuse_non_finite(const Step *step, Error *error);
