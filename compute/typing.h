// The rules that give each step's result its dtype and shape, for the checker and the back ends.
#pragma once

#include "compute/program.h"

// Checks one step whose names are bound, and sets its `lane`, `result` and `quantisation`.
bool type_step(const Program *program, Step *step, Error *error);

// Reads a bare input as fp64 if a step puts it beside an fp64 operand.
void widen_bare_input(Program *program);

// `value` counts as Step.source does.
ValueType program_value_type(const Program *program, int value);
ValueType operand_type(const Program *program, const Operand *operand);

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
