// The fp64 and int64 families. Both move 64-bit words; only the multiplication differs.
#include "compute/cpu/kernels/target.h"

typedef Longs Sums;
typedef uint64_t Element;

#define USES_SEGMENTS(format) false
#define line_steps(format) 1U
#define load_weights(format, line, step, scales, zeros) (*(const Longs *)(line))

INLINE Longs multiply_add(PanelFormat format, Longs sums, Longs weights, Longs value) {
    if (format == FORMAT_INT64)
        return sums + weights * value;
    return (Longs)fused_doubles((Doubles)weights, (Doubles)value, (Doubles)sums);
}

#include "compute/cpu/kernels/tile.h"

// Multiplying 64-bit integers is slow enough to hide the loads of a small tile.
enum { INT64_ROWS = 2 };

DEFINE_MICROKERNEL(multiply_fp64, FORMAT_FP64, PLAIN_ROWS)
DEFINE_MICROKERNEL(multiply_int64, FORMAT_INT64, INT64_ROWS)

const Microkernel ISA_NAME(gemm_fp64)[FORMAT_COUNT] = {
    [FORMAT_FP64] = {multiply_fp64, PLAIN_ROWS, sizeof(double), FLOAT_SPEED / 2.0, 0},
};

const Microkernel ISA_NAME(gemm_int64)[FORMAT_COUNT] = {
    [FORMAT_INT64] = {multiply_int64, INT64_ROWS, sizeof(int64_t), FLOAT_SPEED / 10.0, 0},
};
