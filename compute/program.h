// A program is a tensor flowing through a list of steps. Every request that computes becomes one.
//
// Start from a zeroed Program, fill it, then call program_check: whatever passes can be run.
// A program owns one reference to every tensor put into it.
#pragma once

#include "compute/op.h"
#include "compute/quantisation.h"
#include "compute/value_type.h"

enum { MAX_STEPS = 256, VARIABLE_SIZE = 64 };

// Ops of one form take the same fields and follow the same typing rule.
typedef enum {
    FORM_MATMUL,
    FORM_ARITHMETIC,
    FORM_COMPARISON,
    FORM_ACTIVATION,
    FORM_ROW,
    FORM_LAYER_NORM,
    FORM_CAST,
    FORM_TOP_K,
    FORM_COUNT
} OpForm;

typedef struct {
    const char *name;
    OpForm form;
} OpInfo;

extern const OpInfo OPS[OP_COUNT];

// How much exactness the client permits us to give up.
typedef enum {
    PRECISION_FULL,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_INT8,
    PRECISION_COUNT
} Precision;

extern const char *const PRECISION_NAMES[PRECISION_COUNT];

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

typedef struct {
    Tensor *input;
    const char *input_field; // static: "a" or "x"
    Step *steps;
    size_t step_count, step_capacity;
    Target to;            // program_check turns it, or the default rounding, into a cast step
    const char *to_owner; // static: the object that holds `to`; NULL for the request itself
    Precision precision;

    // Set by program_check.
    double operations;     // multiplies and adds of all matmuls
    DType weights_dtype;   // of the first matmul's b; DTYPE_NONE without one
    const Tensor *weights; // the first stored b: programs that share it gain from one batch
    size_t rows;           // that it multiplies by `weights`, or else of the input
    double cost;           // a rough guess at the microseconds that one core needs
    size_t final_bytes;    // the least that it holds once it has run, stored tensors aside
    size_t peak_bytes;     // and at any one time, the copy of the result in a reply included
} Program;

// Appends a step with default settings. The pointer holds until the next append. NULL on failure.
Step *program_add_step(Program *program, Op op, const char *field, Error *error);

// Appends the steps of an unchecked program, and takes on its target and precision. The tensors are
// shared. `owner` is static, and goes before the names of their fields.
bool program_append(Program *program, const Program *more, const char *owner, Error *error);

// The last step of an unchecked program if it is a top_k, else NULL.
Step *program_top_k(const Program *program);

// Validates the program and infers every type and shape. No value may exceed `max_result` bytes.
// Call it once.
bool program_check(Program *program, size_t max_result, Error *error);

// Accepts a half-built program, and leaves it zeroed.
void program_clear(Program *program);

void target_clear(Target *target);
