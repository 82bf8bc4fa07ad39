// Checks a program as a whole: binds its names, has typing.c type each step, adds the last rounding
// and marks the steps that fuse.
#include <string.h>

#include "compute/steps/cost.h"
#include "compute/steps/typing.h"

static const char INPUT_NAME[] = "input";

// Finds the value that `name` stands for at step `reader`, and notes that it is read there.
static bool bind_name(Program *program, int reader, const char *name, const char *key, int *value,
                      Error *error) {
    *value = reader;
    while (*value > 0 && strcmp(program->steps[*value - 1].as, name) != 0)
        --*value;
    if (*value > 0) {
        program->steps[*value - 1].last_reader = reader;
    } else if (strcmp(name, INPUT_NAME) != 0) {
        FieldPath path = field_path(program->steps[reader].field, key);
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s names \"%s\", which is neither \"input\" nor the \"as\" of an earlier step",
                    path.text, name);
    }
    return true;
}

static bool bind_operand(Program *program, int reader, Operand *operand, const char *key,
                         Error *error) {
    return !*operand->variable ||
           bind_name(program, reader, operand->variable, key, &operand->value, error);
}

static bool bind_step(Program *program, int index, Error *error) {
    Step *step = &program->steps[index];
    step->last_reader = index;
    if (strcmp(step->as, INPUT_NAME) == 0)
        return fail(error, ERROR_INVALID_VALUE, field_path(step->field, "as").text,
                    "the name \"input\" is taken by the job's input; give %s another",
                    field_path(step->field, "as").text);
    if (!*step->from) {
        step->source = index;
        if (index > 0)
            program->steps[index - 1].last_reader = index;
    } else if (!bind_name(program, index, step->from, "from", &step->source, error)) {
        return false;
    }
    return bind_operand(program, index, &step->operand, operand_key(step), error) &&
           bind_operand(program, index, &step->addend, addend_key(step), error);
}

// The widest float that went in. fp32 is the narrowest that covers both fp16 and bf16.
static DType default_dtype(const ValueType *type) {
    if (type_is_integer(type))
        return type_integer_dtype(type);
    FloatSet halves = type->lineage & (1U << DTYPE_FP16 | 1U << DTYPE_BF16);
    if (type->lineage & 1U << DTYPE_FP64)
        return DTYPE_FP64;
    if (type->lineage & 1U << DTYPE_FP32)
        return DTYPE_FP32;
    if (halves == 1U << DTYPE_FP16)
        return DTYPE_FP16;
    return halves == 1U << DTYPE_BF16 ? DTYPE_BF16 : DTYPE_FP32;
}

static bool append_final_cast(Program *program, Error *error) {
    int count = (int)program->step_count;
    if (!program->to.dtype) {
        ValueType answer = program_value_type(program, count);
        DType dtype = default_dtype(&answer);
        if (count > 0 && (program->steps[count - 1].op == OP_CAST || dtype == answer.dtype))
            return true;
        program->to.dtype = dtype;
    }
    Step *cast =
        program_add_own_step(program, OP_CAST, program->to_owner ? program->to_owner : "", error);
    if (!cast)
        return false;
    cast->to = program->to;
    program->to = (Target){0};
    return bind_step(program, count, error) && type_step(program, cast, error);
}

static bool reads_as_variable(const Operand *operand, int value) {
    return *operand->variable && operand->value == value;
}

static bool can_fuse(const Program *program, int index) {
    const Step *step = &program->steps[index], *next = step + 1;
    if (step->op == OP_CAST || step->op == OP_TOP_K || step->last_reader != index + 1 ||
        next->source != index + 1 || reads_as_variable(&next->operand, index + 1))
        return false;
    switch (OPS[next->op].form) {
    case FORM_ARITHMETIC:
    case FORM_COMPARISON: return shape_equal(&step->result.shape, &next->result.shape);
    case FORM_CAST: return !next->to.quantisation.automatic;
    case FORM_ACTIVATION:
    case FORM_TOP_K: return true;
    default: return false;
    }
}

static bool check_size(const Step *step, bool is_answer, size_t max_result, Error *error) {
    if (step->fuses || cost_result_bytes(step) <= max_result)
        return true;
    return fail(error, ERROR_TOO_LARGE, step->field,
                "the result of %s would be %s %s, %zu bytes, over the limit of %zu (--max-result)",
                is_answer ? "the job" : step_label(step), dtype_name(step->result.dtype),
                shape_text(&step->result.shape).text, cost_result_bytes(step), max_result);
}

bool program_check(Program *program, size_t max_result, Error *error) {
    for (int i = 0; i < (int)program->step_count; i++)
        if (!bind_step(program, i, error))
            return false;
    widen_bare_input(program);
    for (size_t i = 0; i < program->step_count; i++)
        if (!type_step(program, &program->steps[i], error))
            return false;
    if (!append_final_cast(program, error))
        return false;

    int last = (int)program->step_count - 1;
    program->steps[last].last_reader = last + 1;
    for (int i = 0; i <= last; i++) {
        program->steps[i].fuses = i < last && can_fuse(program, i);
        if (!check_size(&program->steps[i], i == last, max_result, error))
            return false;
    }
    cost_measure(program);
    return true;
}
