// A list of steps, through which one tensor flows: a job or a model as a client writes it.
//
// Start from a zeroed StepList and fill it. lower.h then makes a job of it. A list owns one
// reference to every tensor put into it.
#pragma once

#include "compute/plan/precision.h"
#include "compute/steps/step.h"

enum { MAX_STEPS = 256 };

typedef struct {
    Tensor *input;
    const char *input_field; // static: "a" or "x"
    Step *steps;
    size_t step_count, step_capacity;
    Target to;            // steps_check turns it, or the default rounding, into a cast step
    const char *to_owner; // static: the object that holds `to`; NULL for the request itself
    Precision precision;
} StepList;

// Appends a step with default settings. The pointer holds until the next append. NULL on failure.
Step *steps_add(StepList *list, Op op, const char *field, Error *error);

// The same for a step that the client did not write, which MAX_STEPS does not count.
Step *steps_add_own(StepList *list, Op op, const char *field, Error *error);

// Appends the steps of an unchecked list, and takes on its target and precision. The tensors are
// shared. `owner` is static, and goes before the names of their fields.
bool steps_append(StepList *list, const StepList *more, const char *owner, Error *error);

// The last step of an unchecked list if it is a top_k, else NULL.
Step *steps_top_k(const StepList *list);

// Of the input, or of a checked step. `value` counts as Step.source does.
ValueType steps_value_type(const StepList *list, int value);

// Validates the list and infers every type and shape. Call it once.
bool steps_check(StepList *list, Error *error);

// Accepts a half-built list, and leaves it zeroed.
void steps_clear(StepList *list);
