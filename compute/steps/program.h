// A program is a tensor flowing through a list of steps. Every request that computes becomes one.
//
// Start from a zeroed Program, fill it, then call program_check: whatever passes can be run.
// A program owns one reference to every tensor put into it.
#pragma once

#include "compute/steps/step.h"

enum { MAX_STEPS = 256 };

// How much exactness the client permits us to give up.
typedef enum {
    PRECISION_FULL,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_INT8,
    PRECISION_COUNT
} Precision;

extern const char *const PRECISION_NAMES[PRECISION_COUNT];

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
    size_t inline_bytes;   // of the input and the operands, stored tensors aside
    size_t final_bytes;    // the least that it holds once it has run: those, and the result
    size_t peak_bytes;     // and at any one time, the copy of the result in a reply included
} Program;

// Appends a step with default settings. The pointer holds until the next append. NULL on failure.
Step *program_add_step(Program *program, Op op, const char *field, Error *error);

// The same for a step that the client did not write, which MAX_STEPS does not count.
Step *program_add_own_step(Program *program, Op op, const char *field, Error *error);

// Appends the steps of an unchecked program, and takes on its target and precision. The tensors are
// shared. `owner` is static, and goes before the names of their fields.
bool program_append(Program *program, const Program *more, const char *owner, Error *error);

// The last step of an unchecked program if it is a top_k, else NULL.
Step *program_top_k(const Program *program);

// Of the input, or of a checked step. `value` counts as Step.source does.
ValueType program_value_type(const Program *program, int value);

// Validates the program and infers every type and shape. No value may exceed `max_result` bytes.
// Call it once.
bool program_check(Program *program, size_t max_result, Error *error);

// Accepts a half-built program, and leaves it zeroed.
void program_clear(Program *program);
