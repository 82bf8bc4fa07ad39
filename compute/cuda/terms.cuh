// Applies the terms of compute/gpu/rows.h to values that a thread holds in registers.
#pragma once

#include "compute/cuda/activations.cuh"
#include "compute/cuda/floats.cuh"
#include "compute/cuda/gpu.cuh"

__device__ inline size_t row_start(const GpuMatrix &matrix, unsigned row) {
    if (row < matrix.extents[0])
        return row * matrix.strides[0];
    unsigned outer = row / matrix.extents[0];
    return row % matrix.extents[0] * matrix.strides[0] +
           outer % matrix.extents[1] * matrix.strides[1] +
           outer / matrix.extents[1] * matrix.strides[2];
}

// The same run of columns in each of ROWS rows.
template <int ROWS> struct Patch {
    static constexpr int COUNT = ROWS * ROW_RUN;
    float values[COUNT];
    unsigned rows[ROWS], column; // all of which exist

    template <typename Visit> static __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            visit(i);
    }

    // `shift` entries are added to each row's start.
    __device__ __forceinline__ void read(float (&into)[COUNT], const GpuMatrix &matrix,
                                         unsigned first_row, size_t shift = 0) const {
        size_t starts[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            starts[i] = row_start(matrix, first_row + rows[i]) + shift;
        with_float_type(matrix.dtype, [&](auto number) {
            using Value = decltype(number);
            const Value *data = (const Value *)matrix.data;
            if (matrix.is_column) {
                for_each([&](int i) { into[i] = data[starts[i / ROW_RUN]]; });
                return;
            }
            Run<Value, ROW_RUN> found[ROWS];
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                found[i].load(data + starts[i] + column);
            for_each([&](int i) { into[i] = found[i / ROW_RUN].at(i % ROW_RUN); });
        });
    }

    __device__ __forceinline__ void write(int row, void *data, DType dtype, size_t start) const {
        with_float_type(dtype, [&](auto number) {
            using Value = decltype(number);
            Run<Value, ROW_RUN>::store((Value *)data + start + column, values + row * ROW_RUN);
        });
    }

    // Each op rounds by itself, as on the CPU.
    __device__ __forceinline__ void combine(const GpuTerm &term, unsigned first_row) {
        float other[COUNT];
        if (term.other.data)
            read(other, term.other, first_row);
        else
            for_each([&](int i) { other[i] = term.number; });
        auto with = [&](auto op) { for_each([&](int i) { values[i] = op(values[i], other[i]); }); };
        auto in_order = [&](auto op) {
            with([&](float a, float b) { return op(term.swap ? b : a, term.swap ? a : b); });
        };
        if (term.op == OP_ADD)
            with([](float a, float b) { return __fadd_rn(a, b); });
        else if (term.op == OP_MUL)
            with([](float a, float b) { return __fmul_rn(a, b); });
        else if (term.op == OP_SUB)
            in_order([](float a, float b) { return __fsub_rn(a, b); });
        else if (term.op == OP_DIV)
            in_order([](float a, float b) { return __fdiv_rn(a, b); });
        else
            in_order([](float a, float b) { return (a > b) | (a != a) ? a : b; });
    }

    __device__ __forceinline__ void apply(const GpuTerms &terms) {
#pragma unroll 1
        for (int index = 0; index < terms.count; index++) {
            const GpuTerm &term = terms.at[index];
            if (term.op < OP_RELU)
                combine(term, terms.first_row);
            else if (term.op != OP_CAST)
                activate_all(values, term.op);
            if (term.result == DTYPE_FP16)
                for_each([&](int i) { values[i] = __float2half_rn(values[i]); });
            else if (term.result == DTYPE_BF16)
                for_each([&](int i) { values[i] = __float2bfloat16_rn(values[i]); });
        }
    }
};
