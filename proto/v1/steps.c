// Reads steps into a list, with one row and one reader for each form.
#include "proto/v1/steps.h"

#include <stdio.h>
#include <string.h>

#include "proto/json/numbers.h"
#include "proto/text/decimal.h"
#include "proto/v1/tensors.h"

bool read_variable(const Field *field, char variable[VARIABLE_SIZE]) {
    const char *name = NULL;
    if (!field_read_string(field, &name))
        return false;
    if (!name)
        return true;
    size_t length = strlen(name);
    if (length == 0 || length >= VARIABLE_SIZE)
        return field_fail(field, ERROR_INVALID_VALUE, "must be a name of 1 to %d bytes, not %zu",
                          VARIABLE_SIZE - 1, length);
    memcpy(variable, name, length + 1);
    return true;
}

static bool read_operand(const Field *field, Operand *operand) {
    if (!field_member(field, "var").value)
        return read_tensor(field, DTYPE_NONE, &operand->tensor);
    Members members;
    return members_read(field, KEY(VAR), &members) &&
           read_variable(member(&members, KEY_VAR), operand->variable);
}

static bool read_matmul(const Members *members, Step *step) {
    return numbers_read_double(member(members, KEY_ALPHA), &step->alpha) &&
           numbers_read_double(member(members, KEY_BETA), &step->beta) &&
           field_read_bool(member(members, KEY_TRANS_A), &step->trans_a) &&
           field_read_bool(member(members, KEY_TRANS_B), &step->trans_b) &&
           read_tensor(member(members, KEY_B), DTYPE_NONE, &step->operand.tensor) &&
           read_operand(member(members, KEY_C), &step->addend);
}

static bool read_binary(const Members *members, Step *step) {
    return field_read_bool(member(members, KEY_SWAP), &step->swap) &&
           read_operand(member(members, KEY_OTHER), &step->operand);
}

static bool read_layer_norm(const Members *members, Step *step) {
    return numbers_read_double(member(members, KEY_EPSILON), &step->epsilon) &&
           read_tensor(member(members, KEY_WEIGHT), DTYPE_NONE, &step->operand.tensor) &&
           read_tensor(member(members, KEY_BIAS), DTYPE_NONE, &step->addend.tensor);
}

static bool read_cast(const Members *members, Step *step) {
    return read_target(member(members, KEY_TO), &step->to);
}

static bool read_filter(const Field *field, DType bare, Tensor **filter) {
    if (!field->value)
        return true;
    tensor_release(*filter);
    *filter = NULL;
    return read_tensor(field, bare, filter);
}

// What is absent stays as the step has it.
static bool read_top_k(const Members *members, Step *step) {
    int64_t k = (int64_t)step->top_k.k;
    bool largest = !step->top_k.smallest;
    if (!field_read_integer(member(members, KEY_K), 0, INT64_MAX, &k) ||
        !field_read_bool(member(members, KEY_LARGEST), &largest))
        return false;
    step->top_k.k = k;
    step->top_k.smallest = !largest;
    // As fp32, indices past 2^24 would be rounded.
    return read_filter(member(members, KEY_MASK), DTYPE_BOOL, &step->top_k.mask) &&
           read_filter(member(members, KEY_ALLOW), DTYPE_INT64, &step->top_k.allow) &&
           read_filter(member(members, KEY_DENY), DTYPE_INT64, &step->top_k.deny);
}

static const struct {
    KeySet allowed, required;
    bool (*read)(const Members *members, Step *step); // NULL if there is nothing to read
} FORMS[FORM_COUNT] = {
    [FORM_MATMUL] = {MATMUL_KEYS, KEY(B), read_matmul},
    [FORM_ARITHMETIC] = {KEY(OTHER) | KEY(SWAP), KEY(OTHER), read_binary},
    [FORM_COMPARISON] = {KEY(OTHER) | KEY(SWAP), KEY(OTHER), read_binary},
    [FORM_LAYER_NORM] = {KEY(WEIGHT) | KEY(BIAS) | KEY(EPSILON), 0, read_layer_norm},
    [FORM_CAST] = {KEY(TO), KEY(TO), read_cast},
    [FORM_TOP_K] = {KEY(K) | KEY(LARGEST) | KEY(MASK) | KEY(ALLOW) | KEY(DENY), KEY(K), read_top_k},
};

bool read_step(const Members *members, Op op, StepList *list) {
    OpForm form = OPS[op].form;
    if (!members_require(members, FORMS[form].required))
        return false;
    const Field *object = members->object;
    Step *step = steps_add(list, op, object->name, object->reader->error);
    return step && read_variable(member(members, KEY_AS), step->as) &&
           read_variable(member(members, KEY_FROM), step->from) &&
           (!FORMS[form].read || FORMS[form].read(members, step));
}

static bool read_listed_step(const Field *field, StepList *list) {
    if (!json_is_object(field->value))
        return field_fail_type(field, "an object such as {\"op\": \"relu\"}");
    Field op_field;
    if (!field_require(field, "op", &op_field))
        return false;
    const char *names[OP_COUNT];
    for (int i = 0; i < OP_COUNT; i++)
        names[i] = OPS[i].name;
    int op = 0;
    Members members;
    return field_read_choice(&op_field, names, OP_COUNT, &op) &&
           members_read(field, KEY(OP) | KEY(AS) | KEY(FROM) | FORMS[OPS[op].form].allowed,
                        &members) &&
           read_step(&members, op, list);
}

bool read_steps(const Field *field, StepList *list) {
    if (!field->value)
        return true;
    if (!field_is_list_of_objects(field))
        return field_fail_type(field, "a list of objects such as [{\"op\": \"relu\"}]");
    for (size_t i = 0; i < json_array_size(field->value); i++) {
        char name[2 * DECIMAL_SIZE] = "steps[";
        *decimal_write_unsigned(name + strlen(name), i) = ']';
        Field step = {field->reader, field->parent, name, json_array_get(field->value, i)};
        if (!read_listed_step(&step, list))
            return false;
    }
    return true;
}

bool read_top_k_override(const Field *field, StepList *list) {
    if (!field->value)
        return true;
    Step *step = steps_top_k(list);
    if (!step)
        return field_fail(field, ERROR_INVALID_VALUE,
                          "needs a model that ends in a top_k; for any other job, end \"steps\" "
                          "with {\"op\": \"top_k\", \"k\": 10}");
    Members members;
    if (!members_read(field, FORMS[FORM_TOP_K].allowed, &members))
        return false;
    // The model's own filters were checked when it was stored.
    if (members.present & (KEY(MASK) | KEY(ALLOW) | KEY(DENY)))
        snprintf(step->field, sizeof step->field, "%s", field->name);
    return read_top_k(&members, step);
}

bool read_list_options(const Members *members, StepList *list) {
    if (members->present & KEY(TO)) {
        target_clear(&list->to);
        list->to_owner = NULL;
    }
    int precision = list->precision;
    bool done = read_target(member(members, KEY_TO), &list->to) &&
                field_read_choice(member(members, KEY_PRECISION), PRECISION_NAMES, PRECISION_COUNT,
                                  &precision);
    list->precision = precision;
    return done;
}
