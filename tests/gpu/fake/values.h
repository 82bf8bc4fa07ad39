// Single values in the fake's memory, and the ops on them.
#pragma once

#include "compute/tensor/number.h"
#include "tests/gpu/fake/fake.h"

typedef struct {
    DType dtype;
    uint64_t code;
} Number;

static inline Number as(DType dtype, Number number) {
    return (Number){dtype, code_convert(dtype, number.dtype, number.code)};
}

static inline Number number_of(DType dtype, double value) {
    return (Number){dtype, code_from_double(dtype, value)};
}

static inline double real(Number number) {
    return code_to_double(number.dtype, number.code);
}

static inline Number load(DType dtype, const void *data, size_t index) {
    return (Number){dtype, code_load(dtype, fake_reach(data), index)};
}

void store(DType dtype, void *data, size_t index, Number number);

size_t locate(const GpuView *view, size_t position);
Number view_at(const GpuView *view, size_t position);
Number reader_at(const GpuReader *reader, size_t position);

// Of two numbers of one lane. A comparison gives a bool.
Number binary(int op, Number a, Number b);
Number unary(int op, Number x);

// In place.
void normalise(int op, double epsilon, double *values, size_t count);

bool fail_check(GpuCheck check);
bool resolve_index(Number index, size_t limit, GpuCheck check, size_t *place);

// Zeroed, for free. It ends the program if there is none.
void *room_for(size_t count, size_t size);
