// Builds lists and takes them apart. check.c checks them.
#include "compute/steps/list.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

Step *steps_add_own(StepList *list, Op op, const char *field, Error *error) {
    if (list->step_count == list->step_capacity) {
        size_t capacity = size_max(2, 2 * list->step_capacity);
        Step *steps = memory_resize(list->steps, capacity * sizeof *steps);
        if (!steps) {
            error_set_out_of_memory(error);
            return NULL;
        }
        list->steps = steps;
        list->step_capacity = capacity;
    }
    Step *step = &list->steps[list->step_count++];
    *step = (Step){.op = op, .alpha = 1, .beta = 1, .epsilon = 1e-5};
    memcpy(step->field, field, strnlen(field, sizeof step->field - 1));
    return step;
}

Step *steps_add(StepList *list, Op op, const char *field, Error *error) {
    if (list->step_count < MAX_STEPS)
        return steps_add_own(list, op, field, error);
    error_set(error, ERROR_INVALID_VALUE, "steps", "a job may have at most %d steps", MAX_STEPS);
    return NULL;
}

static void for_each_tensor(const Step *step, void (*visit)(Tensor *)) {
    visit(step->operand.tensor);
    visit(step->addend.tensor);
    visit(step->top_k.mask);
    visit(step->top_k.allow);
    visit(step->top_k.deny);
}

static void retain(Tensor *tensor) {
    tensor_retain(tensor);
}

static void retain_target(const Target *target) {
    tensor_retain(target->quantisation.scale);
    tensor_retain(target->quantisation.zero_point);
}

bool steps_append(StepList *list, const StepList *more, const char *owner, Error *error) {
    for (size_t i = 0; i < more->step_count; i++) {
        Step copy = more->steps[i];
        Step *step = steps_add(list, copy.op, field_path(owner, copy.field).text, error);
        if (!step)
            return false;
        memcpy(copy.field, step->field, sizeof copy.field);
        *step = copy;
        for_each_tensor(step, retain);
        retain_target(&step->to);
    }
    target_clear(&list->to);
    list->to = more->to;
    retain_target(&list->to);
    list->to_owner = more->to.dtype ? owner : NULL;
    list->precision = more->precision;
    return true;
}

Step *steps_top_k(const StepList *list) {
    Step *last = list->step_count ? &list->steps[list->step_count - 1] : NULL;
    return last && last->op == OP_TOP_K ? last : NULL;
}

ValueType steps_value_type(const StepList *list, int value) {
    return value ? list->steps[value - 1].result : tensor_type(list->input);
}

void steps_clear(StepList *list) {
    for (size_t i = 0; i < list->step_count; i++) {
        Step *step = &list->steps[i];
        for_each_tensor(step, tensor_release);
        tensor_release(step->own_input);
        target_clear(&step->to);
        quantisation_clear(&step->quantisation);
    }
    memory_free(list->steps);
    tensor_release(list->input);
    target_clear(&list->to);
    *list = (StepList){0};
}
