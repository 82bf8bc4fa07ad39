// Walks a lifted array straight into a tensor, checking its shape on the way.
#include "proto/json/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/text/decimal.h"

enum { QUOTED_LENGTH = 32 };

static const struct {
    const char *text;
    double value;
} NON_FINITE[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

static bool read_non_finite(const char *text, size_t length, double *value) {
    for (size_t i = 0; i < COUNT_OF(NON_FINITE); i++) {
        if (length == strlen(NON_FINITE[i].text) && memcmp(text, NON_FINITE[i].text, length) == 0) {
            *value = NON_FINITE[i].value;
            return true;
        }
    }
    return false;
}

// The field's values as text, wherever jansson or the lifting left them.
static bool find_values(const Field *field, Span *values) {
    const Span *span = field_span(field);
    if (span && span->kind != SPAN_STRING) {
        *values = *span;
        return true;
    }
    bool boolean = json_is_boolean(field->value);
    const char *text = span ? span->start : json_string_value(field->value);
    if (boolean)
        text = json_is_true(field->value) ? "true" : "false";
    if (!text)
        return false;
    const char *end = span ? span->end : text + strlen(text);
    *values = (Span){.kind = SPAN_SCALAR, .start = text, .end = end, .count = 1};
    return boolean || read_non_finite(text, end - text, &(double){0});
}

bool numbers_present(const Field *field) {
    Span values;
    return find_values(field, &values);
}

typedef struct {
    const Field *field;
    Scanner scanner;
    const Shape *nesting;
    size_t position[MAX_RANK];
    DType dtype;
    void *data;      // NULL: only check
    double *as_fp64; // may be NULL
    Tensor *bare;    // that is being filled, or NULL
    size_t count;    // read so far
    bool ran_short;
} Walk;

// Reports on the element at the first `depth` indices of the position.
static bool refuse(const Walk *walk, int depth, const char *problem) {
    char indices[MAX_RANK * DECIMAL_SIZE] = "";
    for (int axis = 0, length = 0; axis < depth; axis++)
        length += snprintf(indices + length, DECIMAL_SIZE, "[%zu]", walk->position[axis]);
    FieldPath path = field_spell(walk->field);
    return fail(walk->field->reader->error, ERROR_INVALID_DATA, path.text, "%s%s %s",
                path.text[0] ? path.text : "the body", indices, problem);
}

// The value runs from `start` to where the scanner is.
static bool refuse_value(const Walk *walk, const char *start) {
    char holds[3 * DECIMAL_SIZE] = "numbers, NaN, Infinity and -Infinity";
    if (walk->dtype == DTYPE_BOOL)
        snprintf(holds, sizeof holds, "true, false, 0 and 1");
    else if (!dtype_is_float(walk->dtype))
        snprintf(holds, sizeof holds, "whole numbers from %" PRId64 " to %" PRIu64,
                 dtype_min(walk->dtype), dtype_max(walk->dtype));
    char problem[MESSAGE_SIZE];
    snprintf(problem, sizeof problem, "is %.*s, but %s takes only %s",
             (int)size_min(walk->scanner.at - start, QUOTED_LENGTH), start, dtype_name(walk->dtype),
             holds);
    return refuse(walk, walk->nesting->rank, problem);
}

static bool refuse_length(const Walk *walk, int depth, const char *comparison, size_t length) {
    char problem[MESSAGE_SIZE];
    snprintf(problem, sizeof problem,
             "has length %s%zu, but the first at its depth has %zu; arrays may not be ragged, so "
             "pad them to one length",
             comparison, length, walk->nesting->dims[depth]);
    return refuse(walk, depth, problem);
}

static uint64_t float_code(DType dtype, Rounded value) {
    if (dtype == DTYPE_FP64)
        return code_from_double(dtype, value.nearest);
    // It rounds up, so a last digit that is too high would double it.
    if (dtype == DTYPE_FP8E8M0)
        value.odd = (float)value.odd;
    // fp8 clamps as a cast to it does, but keeps an infinity that it can hold.
    bool clamps =
        dtype_bits(dtype) == 8 && (isfinite(value.odd) || DTYPES[dtype].style != FLOAT_IEEE);
    if (clamps && fabs(value.odd) > dtype_largest(dtype))
        value.odd = copysign(dtype_largest(dtype), value.odd);
    return code_from_double(dtype, value.odd);
}

// Keeps what fp64 loses of a whole number. False if memory is short.
static bool note_excess(Walk *walk, const Decimal *decimal, double nearest) {
    uint64_t code;
    if (!decimal_to_integer(decimal, decimal->negative ? DTYPE_INT64 : DTYPE_UINT64, &code))
        return true;
    __int128 excess = (decimal->negative ? (__int128)(int64_t)code : code) - (__int128)nearest;
    Tensor *bare = walk->bare;
    if (excess && !bare->excess)
        bare->excess = memory_alloc_zeroed(shape_count(&bare->shape) * sizeof *bare->excess);
    if (bare->excess)
        bare->excess[walk->count] = (int16_t)excess;
    walk->ran_short = excess && !bare->excess;
    return !walk->ran_short || fail_out_of_memory(walk->field->reader->error);
}

static bool take_number(Walk *walk, Rounded *value, uint64_t *code) {
    Decimal decimal = decimal_read(walk->scanner.at, walk->scanner.end);
    walk->scanner.at = decimal.end;
    if (!dtype_is_float(walk->dtype))
        return decimal_to_integer(&decimal, walk->dtype, code);
    *value = decimal_round(&decimal);
    return fabs(value->nearest) < 0x1p53 || !walk->bare ||
           note_excess(walk, &decimal, value->nearest);
}

static bool take_word(Walk *walk, Rounded *value, uint64_t *code) {
    const char *start = walk->scanner.at;
    scan_scalar(&walk->scanner);
    if (!dtype_is_float(walk->dtype)) {
        *code = *start == 't';
        return walk->dtype == DTYPE_BOOL && (*start == 't' || *start == 'f');
    }
    size_t quotes = *start == '"';
    bool known =
        read_non_finite(start + quotes, walk->scanner.at - start - 2 * quotes, &value->odd);
    value->nearest = value->odd;
    return known;
}

static bool take_value(Walk *walk) {
    if (scan_peek(&walk->scanner) == '[')
        return refuse(walk, walk->nesting->rank,
                      "is an array, but the first at its depth is not; arrays may not be ragged");
    const char *start = walk->scanner.at;
    Rounded value = {0, 0};
    uint64_t code = 0;
    if (decimal_is_digit(start[*start == '-']) ? !take_number(walk, &value, &code)
                                               : !take_word(walk, &value, &code))
        return !walk->ran_short && refuse_value(walk, start);
    if (dtype_is_float(walk->dtype))
        code = float_code(walk->dtype, value);
    if (walk->data)
        code_store(walk->dtype, walk->data, walk->count, code);
    if (walk->as_fp64)
        walk->as_fp64[walk->count] = value.nearest;
    walk->count++;
    return true;
}

// Never takes more values than the nesting has room for.
static bool take_level(Walk *walk, int depth) {
    Scanner *scanner = &walk->scanner;
    if (depth == walk->nesting->rank)
        return take_value(walk);
    if (scan_peek(scanner) != '[')
        return refuse(walk, depth,
                      "is not an array, but the first at its depth is; arrays may not be ragged");
    scanner->at++;
    size_t expected = walk->nesting->dims[depth];
    size_t length = 0;
    for (; scan_peek(scanner) != ']'; length++) {
        if (length == expected)
            return refuse_length(walk, depth, "over ", length);
        scanner->at += length > 0; // the comma
        walk->position[depth] = length;
        if (!take_level(walk, depth + 1) || !pace_at(walk->count ? walk->count : length))
            return false;
    }
    scanner->at++;
    return length == expected || refuse_length(walk, depth, "", length);
}

static Walk start_walk(const Field *field, const Span *values, DType dtype) {
    return (Walk){.field = field,
                  .scanner = {.at = values->start, .end = values->end},
                  .nesting = &values->shape,
                  .dtype = dtype};
}

// Flat values fill any shape. Nested ones must spell it out, as far as its first empty dimension.
static bool check_shape(const Field *field, const Span *values, const Shape *shape) {
    const Shape *nesting = &values->shape;
    if (values->count != shape_count(shape))
        return field_fail(field, ERROR_INVALID_DATA,
                          "has %zu values, but shape %s needs %zu; make them agree", values->count,
                          shape_text(shape).text, shape_count(shape));
    Shape visible = *shape;
    if (values->count == 0 && nesting->rank < shape->rank)
        visible.rank = nesting->rank;
    return nesting->rank <= 1 || shape_equal(nesting, &visible) ||
           field_fail(field, ERROR_INVALID_DATA,
                      "is nested as %s, but shape is %s; make them agree, or send a flat list",
                      shape_text(nesting).text, shape_text(shape).text);
}

static bool check_values(const Field *field, const Span *values, DType dtype, const Shape *shape) {
    if (values->shape.rank > MAX_RANK)
        return field_fail(field, ERROR_INVALID_DATA, "has %d dimensions, and the most is %d",
                          values->shape.rank, MAX_RANK);
    // A ragged array's first elements can suggest any size, so find its fault before allocating.
    Walk walk = start_walk(field, values, dtype);
    if (shape_count(&values->shape) != values->count && !take_level(&walk, 0))
        return false;
    return !shape || check_shape(field, values, shape);
}

static DType bare_dtype(const Span *values) {
    Scanner scanner = {.at = values->start, .end = values->end};
    while (scan_peek(&scanner) == '[')
        scanner.at++;
    return *scanner.at == 't' || *scanner.at == 'f' ? DTYPE_BOOL : DTYPE_FP32;
}

static bool fill(const Field *field, const Span *values, bool with_fp64, Tensor *tensor) {
    Walk walk = start_walk(field, values, tensor->dtype);
    walk.data = tensor->data;
    if (with_fp64) {
        tensor->as_fp64 = tensor_create(DTYPE_FP64, &tensor->shape, field->reader->error);
        if (!tensor->as_fp64)
            return false;
        walk.as_fp64 = tensor->as_fp64->data;
        walk.bare = tensor;
    }
    return take_level(&walk, 0);
}

Tensor *numbers_read_tensor(const Field *field, DType dtype, const Shape *shape) {
    Span values;
    if (!find_values(field, &values)) {
        field_report_type(field, "a number or an array of numbers");
        return NULL;
    }
    bool bare = dtype == DTYPE_NONE;
    if (bare)
        dtype = bare_dtype(&values);
    if (!check_values(field, &values, dtype, shape))
        return NULL;
    Tensor *tensor = tensor_create(dtype, shape ? shape : &values.shape, field->reader->error);
    if (tensor && fill(field, &values, bare && dtype == DTYPE_FP32, tensor))
        return tensor;
    tensor_release(tensor);
    return NULL;
}

bool numbers_read_double(const Field *field, double *result) {
    Span values;
    if (!field->value)
        return true;
    if (!find_values(field, &values) || values.kind != SPAN_SCALAR || json_is_boolean(field->value))
        return field_fail_type(field, "a number");
    Walk walk = start_walk(field, &values, DTYPE_FP64);
    walk.as_fp64 = result;
    return take_value(&walk);
}
