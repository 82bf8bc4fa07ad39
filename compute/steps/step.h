// One step of a list, and what can be told from it alone.
#pragma once

#include "compute/graph/graph.h"
#include "compute/tensor/quantisation.h"
#include "compute/tensor/value_type.h"

enum { VARIABLE_SIZE = 64 };

// A tensor, or the named result of an earlier step, or absent.
typedef struct {
    Tensor *tensor;
    char variable[VARIABLE_SIZE];
    int value; // set by steps_check for a variable: see Step.source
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

    // Set by steps_check.
    int source;        // the value it starts from: 0 is the input, i + 1 the result of step i
    Tensor *own_input; // stands in for the input as its source: see bare.h
    DType lane;        // what it computes in: fp32, fp64 or int64
    ValueType result;
    Quantisation quantisation; // cast: `to`, resolved
} Step;

void target_clear(Target *target);

static inline bool operand_is_given(const Operand *operand) {
    return operand->tensor || *operand->variable;
}

static inline Matmul step_matmul(const Step *step) {
    return (Matmul){step->alpha, step->beta, step->trans_a, step->trans_b, .depth_axes = 1};
}

// The names under which the client wrote a step and its operands.
const char *step_label(const Step *step);
const char *operand_key(const Step *step);
const char *addend_key(const Step *step);
