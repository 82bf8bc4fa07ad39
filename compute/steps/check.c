// Checks a list as a whole: binds its names, has typing.c type each step, and adds the last
// rounding.
#include <string.h>

#include "compute/steps/typing.h"

static const char INPUT_NAME[] = "input";

// Finds the value that `name` stands for at step `reader`.
static bool bind_name(StepList *list, int reader, const char *name, const char *key, int *value,
                      Error *error) {
    *value = reader;
    while (*value > 0 && strcmp(list->steps[*value - 1].as, name) != 0)
        --*value;
    if (*value == 0 && strcmp(name, INPUT_NAME) != 0) {
        FieldPath path = field_path(list->steps[reader].field, key);
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s names \"%s\", which is neither \"input\" nor the \"as\" of an earlier step",
                    path.text, name);
    }
    return true;
}

static bool bind_operand(StepList *list, int reader, Operand *operand, const char *key,
                         Error *error) {
    return !*operand->variable ||
           bind_name(list, reader, operand->variable, key, &operand->value, error);
}

static bool bind_step(StepList *list, int index, Error *error) {
    Step *step = &list->steps[index];
    if (strcmp(step->as, INPUT_NAME) == 0)
        return fail(error, ERROR_INVALID_VALUE, field_path(step->field, "as").text,
                    "the name \"input\" is taken by the job's input; give %s another",
                    field_path(step->field, "as").text);
    step->source = index;
    if (*step->from && !bind_name(list, index, step->from, "from", &step->source, error))
        return false;
    return bind_operand(list, index, &step->operand, operand_key(step), error) &&
           bind_operand(list, index, &step->addend, addend_key(step), error);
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

static bool append_final_cast(StepList *list, Error *error) {
    int count = (int)list->step_count;
    if (!list->to.dtype) {
        ValueType answer = steps_value_type(list, count);
        DType dtype = default_dtype(&answer);
        if (count > 0 && (list->steps[count - 1].op == OP_CAST || dtype == answer.dtype))
            return true;
        list->to.dtype = dtype;
    }
    Step *cast = steps_add_own(list, OP_CAST, list->to_owner ? list->to_owner : "", error);
    if (!cast)
        return false;
    cast->to = list->to;
    list->to = (Target){0};
    return bind_step(list, count, error) && type_step(list, cast, error);
}

bool steps_check(StepList *list, Error *error) {
    for (int i = 0; i < (int)list->step_count; i++)
        if (!bind_step(list, i, error))
            return false;
    widen_bare_input(list);
    for (size_t i = 0; i < list->step_count; i++)
        if (!type_step(list, &list->steps[i], error))
            return false;
    return append_final_cast(list, error);
}
