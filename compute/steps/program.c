// Builds programs and takes them apart. check.c checks them.
#include "compute/steps/program.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

const char *const PRECISION_NAMES[PRECISION_COUNT] = {"full", "tf32", "bf16", "int8"};

Step *program_add_own_step(Program *program, Op op, const char *field, Error *error) {
    if (program->step_count == program->step_capacity) {
        size_t capacity = size_max(2, 2 * program->step_capacity);
        Step *steps = memory_resize(program->steps, capacity * sizeof *steps);
        if (!steps) {
            error_set_out_of_memory(error);
            return NULL;
        }
        program->steps = steps;
        program->step_capacity = capacity;
    }
    Step *step = &program->steps[program->step_count++];
    *step = (Step){.op = op, .alpha = 1, .beta = 1, .epsilon = 1e-5};
    memcpy(step->field, field, strnlen(field, sizeof step->field - 1));
    return step;
}

Step *program_add_step(Program *program, Op op, const char *field, Error *error) {
    if (program->step_count < MAX_STEPS)
        return program_add_own_step(program, op, field, error);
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

bool program_append(Program *program, const Program *more, const char *owner, Error *error) {
    for (size_t i = 0; i < more->step_count; i++) {
        Step copy = more->steps[i];
        Step *step = program_add_step(program, copy.op, field_path(owner, copy.field).text, error);
        if (!step)
            return false;
        memcpy(copy.field, step->field, sizeof copy.field);
        *step = copy;
        for_each_tensor(step, retain);
        retain_target(&step->to);
    }
    target_clear(&program->to);
    program->to = more->to;
    retain_target(&program->to);
    program->to_owner = more->to.dtype ? owner : NULL;
    program->precision = more->precision;
    return true;
}

Step *program_top_k(const Program *program) {
    Step *last = program->step_count ? &program->steps[program->step_count - 1] : NULL;
    return last && last->op == OP_TOP_K ? last : NULL;
}

ValueType program_value_type(const Program *program, int value) {
    return value ? program->steps[value - 1].result : tensor_type(program->input);
}

void program_clear(Program *program) {
    for (size_t i = 0; i < program->step_count; i++) {
        Step *step = &program->steps[i];
        for_each_tensor(step, tensor_release);
        target_clear(&step->to);
        quantisation_clear(&step->quantisation);
    }
    memory_free(program->steps);
    tensor_release(program->input);
    target_clear(&program->to);
    *program = (Program){0};
}
