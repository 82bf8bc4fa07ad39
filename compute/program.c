// Builds programs and checks them as a whole. The rule of each step is in typing.c.
#include "compute/program.h"

#include <string.h>

#include "compute/checked.h"
#include "compute/memory.h"
#include "compute/typing.h"

const OpInfo OPS[OP_COUNT] = {
    [OP_MATMUL] = {"matmul", FORM_MATMUL},
    [OP_ADD] = {"add", FORM_ARITHMETIC},
    [OP_SUB] = {"sub", FORM_ARITHMETIC},
    [OP_MUL] = {"mul", FORM_ARITHMETIC},
    [OP_DIV] = {"div", FORM_ARITHMETIC},
    [OP_MIN] = {"min", FORM_ARITHMETIC},
    [OP_MAX] = {"max", FORM_ARITHMETIC},
    [OP_EQ] = {"eq", FORM_COMPARISON},
    [OP_NE] = {"ne", FORM_COMPARISON},
    [OP_LT] = {"lt", FORM_COMPARISON},
    [OP_LE] = {"le", FORM_COMPARISON},
    [OP_GT] = {"gt", FORM_COMPARISON},
    [OP_GE] = {"ge", FORM_COMPARISON},
    [OP_RELU] = {"relu", FORM_ACTIVATION},
    [OP_GELU] = {"gelu", FORM_ACTIVATION},
    [OP_GELU_TANH] = {"gelu_tanh", FORM_ACTIVATION},
    [OP_SILU] = {"silu", FORM_ACTIVATION},
    [OP_SIGMOID] = {"sigmoid", FORM_ACTIVATION},
    [OP_TANH] = {"tanh", FORM_ACTIVATION},
    [OP_SOFTMAX] = {"softmax", FORM_ROW},
    [OP_L2_NORMALIZE] = {"l2_normalize", FORM_ROW},
    [OP_LAYER_NORM] = {"layer_norm", FORM_LAYER_NORM},
    [OP_CAST] = {"cast", FORM_CAST},
    [OP_TOP_K] = {"top_k", FORM_TOP_K},
};

const char *const PRECISION_NAMES[PRECISION_COUNT] = {"full", "tf32", "bf16", "int8"};

static const char INPUT_NAME[] = "input";

static Step *append_step(Program *program, Op op, const char *field, Error *error) {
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
        return append_step(program, op, field, error);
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

void target_clear(Target *target) {
    quantisation_spec_clear(&target->quantisation);
    *target = (Target){0};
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
    Step *cast = append_step(program, OP_CAST, program->to_owner ? program->to_owner : "", error);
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

static size_t result_bytes(const Step *step) {
    const Shape *shape = &step->result.shape;
    size_t bytes = dtype_bytes(step->result.dtype, shape_count(shape));
    if (step->op == OP_TOP_K)
        return size_add(bytes, dtype_bytes(DTYPE_INT64, shape_count(shape)));
    if (!step->to.quantisation.automatic)
        return bytes;
    Shape scales = quantisation_automatic_shape(&step->to.quantisation, shape);
    return size_add(bytes, dtype_bytes(DTYPE_FP32, shape_count(&scales)));
}

static bool check_size(const Step *step, bool is_answer, size_t max_result, Error *error) {
    if (step->fuses || result_bytes(step) <= max_result)
        return true;
    return fail(error, ERROR_TOO_LARGE, step->field,
                "the result of %s would be %s %s, %zu bytes, over the limit of %zu (--max-result)",
                is_answer ? "the job" : step_label(step), dtype_name(step->result.dtype),
                shape_text(&step->result.shape).text, result_bytes(step), max_result);
}

// Rates of one ordinary core. The scheduler needs only the order of magnitude.
static const double OPERATIONS_PER_US = 1e5, WEIGHT_BYTES_PER_US = 1e4, VALUES_PER_US = 2e3;
static const double INDICES_PER_US = 200;

static double listed(const Tensor *indices) {
    return indices ? (double)shape_count(&indices->shape) : 0;
}

static void measure(Program *program) {
    program->rows = shape_rows(&program->input->shape);
    for (size_t i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        Shape source = program_value_type(program, step->source).shape;
        double values = (double)shape_count(&step->result.shape);
        program->cost += 1 + (values + (double)shape_count(&source)) / VALUES_PER_US;
        program->cost += (listed(step->top_k.allow) + listed(step->top_k.deny)) / INDICES_PER_US;
        if (step->op != OP_MATMUL)
            continue;
        const Tensor *b = step->operand.tensor;
        MatmulSizes sizes = matmul_sizes(&source, &b->shape, step);
        double operations = 2 * values * (double)sizes.depth;
        program->operations += operations;
        program->cost +=
            operations / OPERATIONS_PER_US + (double)tensor_bytes(b) / WEIGHT_BYTES_PER_US;
        if (!program->weights_dtype)
            program->weights_dtype = b->dtype;
        if (!program->weights && b->stored) {
            program->weights = b;
            program->rows = shape_count(&step->result.shape) / size_max(sizes.columns, 1);
        }
    }
}

static size_t own_bytes(const Tensor *tensor) {
    return tensor && !tensor->stored ? tensor_bytes(tensor) : 0;
}

static size_t operand_bytes(const Program *program) {
    size_t bytes = own_bytes(program->input);
    for (const Step *step = program->steps; step < program->steps + program->step_count; step++)
        bytes += own_bytes(step->operand.tensor) + own_bytes(step->addend.tensor);
    return bytes;
}

// A value lives from the start of its own stage to the end of its last reader's.
static void measure_memory(Program *program) {
    size_t held = operand_bytes(program);
    int count = (int)program->step_count, first = 0;
    for (int last = 0; last < count; last++) {
        if (program->steps[last].fuses)
            continue;
        size_t live = size_add(held, result_bytes(&program->steps[last]));
        for (const Step *step = program->steps; step < program->steps + first; step++)
            if (!step->fuses && step->last_reader >= first)
                live = size_add(live, result_bytes(step));
        program->peak_bytes = size_max(program->peak_bytes, live);
        first = last + 1;
    }
    size_t answer = result_bytes(&program->steps[count - 1]);
    program->final_bytes = size_add(held, answer);
    program->peak_bytes = size_max(program->peak_bytes, size_add(program->final_bytes, answer));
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
    measure(program);
    measure_memory(program);
    return true;
}
