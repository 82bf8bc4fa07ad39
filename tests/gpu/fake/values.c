// Everything goes through fp64 or 64-bit integers, and is rounded after.
#include "tests/gpu/fake/values.h"

#include <assert.h>
#include <stdlib.h>

#include "compute/graph/activation.h"

void store(DType dtype, void *data, size_t index, Number number) {
    assert(dtype_bits(dtype) >= 8 || load(dtype, data, index).code == 0); // a GPU only sets bits
    code_store(dtype, fake_reach(data), index, as(dtype, number).code);
}

size_t locate(const GpuView *view, size_t position) {
    size_t entry = view->first;
    for (int i = 0; i < view->axis_count; i++) {
        size_t index = position;
        if (i + 1 < view->axis_count) {
            index %= view->axes[i].extent;
            position /= view->axes[i].extent;
        }
        entry += index / view->axes[i].block * view->axes[i].stride;
    }
    return entry;
}

Number view_at(const GpuView *view, size_t position) {
    return load(view->dtype, view->data, locate(view, position));
}

static __int128 whole(Number number) {
    return number.dtype == DTYPE_UINT64 ? (__int128)number.code
                                        : (__int128)code_to_integer(number.dtype, number.code);
}

Number reader_at(const GpuReader *reader, size_t position) {
    Number value = view_at(&reader->data, position);
    if (reader->zero_point.dtype && reader->difference == DTYPE_INT64 &&
        dtype_is_float(reader->lane))
        value = number_of(DTYPE_FP64,
                          (double)(whole(value) - whole(view_at(&reader->zero_point, position))));
    else if (reader->zero_point.dtype)
        value = binary(OP_SUB, as(reader->difference, value),
                       as(reader->difference, view_at(&reader->zero_point, position)));
    value = as(reader->lane, value);
    return reader->scale.dtype
               ? binary(OP_MUL, value, as(reader->lane, view_at(&reader->scale, position)))
               : value;
}

// clang-format off
#define RESULT_CASE(NAME, name, formula) case OP_##NAME: return formula;
#define FUNCTION_CASE(NAME, name) case OP_##NAME: return name(x);
// clang-format on

static double of_reals(int op, double a, double b) {
    switch (op) {
        ARITHMETIC_OPS(RESULT_CASE)
        COMPARISON_OPS(RESULT_CASE)
    default: return op == OP_POW ? pow(a, b) : fmod(a, b);
    }
}

static uint64_t power(__int128 base, __int128 exponent) {
    uint64_t result = exponent >= 0 || base == 1 || base == -1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return result;
}

static __int128 of_integers(int op, __int128 a, __int128 b) {
    if (op == OP_MUL || op == OP_POW)
        return op == OP_MUL ? (uint64_t)a * (uint64_t)b : power(a, b);
    if ((op == OP_DIV || op == OP_FMOD) && b == 0)
        return 0;
    switch (op) {
        ARITHMETIC_OPS(RESULT_CASE)
        COMPARISON_OPS(RESULT_CASE)
    case OP_FMOD: return a % b;
    default: return a < 0 || b < 0 ? 1 : (a > b) - (a < b);
    }
}

Number binary(int op, Number a, Number b) {
    DType dtype = op_compares(op) ? DTYPE_BOOL : a.dtype;
    return dtype_is_float(a.dtype) ? number_of(dtype, of_reals(op, real(a), real(b)))
                                   : (Number){dtype, (uint64_t)of_integers(op, whole(a), whole(b))};
}

static double of_real(int op, double x) {
    switch (op) {
        FUNCTION_OPS(FUNCTION_CASE)
    case OP_RELU: return of_reals(OP_MAX, x, 0);
    default: return activate(op, x);
    }
}

Number unary(int op, Number x) {
    return op == OP_CAST ? x : number_of(x.dtype, of_real(op, real(x)));
}

void normalise(int op, double epsilon, double *values, size_t count) {
    long double largest = -INFINITY, mean = 0, powers = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmaxl(largest, values[i]);
        mean += op == OP_LAYER_NORM ? values[i] : 0;
    }
    mean /= count;
    for (size_t i = 0; i < count; i++) {
        powers += exp((double)(values[i] - largest));
        squares += (values[i] - mean) * (values[i] - mean);
    }
    long double length = op != OP_L2_NORMALIZE ? sqrtl(squares / count + epsilon)
                         : squares == 0        ? 1
                                               : sqrtl(squares);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(op == OP_SOFTMAX       ? exp((double)(values[i] - largest)) / powers
                             : op == OP_LOG_SOFTMAX ? values[i] - largest - logl(powers)
                                                    : (values[i] - mean) / length);
}

bool fail_check(GpuCheck check) {
    GpuVerdict *verdict = fake_reach(check.verdict);
    verdict->stage = verdict->stage ? verdict->stage : check.stage;
    return verdict->stage == check.stage;
}

bool resolve_index(Number index, size_t limit, GpuCheck check, size_t *place) {
    *place = (size_t)whole(index) + (whole(index) < 0 ? limit : 0);
    GpuVerdict *verdict = fake_reach(check.verdict);
    if (*place >= limit && !verdict->stage && fail_check(check)) {
        verdict->index_halves[0] = (uint32_t)whole(index);
        verdict->index_halves[1] = (uint64_t)whole(index) >> 32;
    }
    return *place < limit;
}

void *room_for(size_t count, size_t size) {
    void *room = calloc(count + 1, size);
    assert(room);
    return room;
}
