// The scaled family: integer sums within each segment of K, scaled and added up in fp32.
#include "compute/cpu/kernels/dot.h"

#define USES_SEGMENTS(format) true
#define FOLDS_SEGMENTS

// A segment is short enough for every term of `exact` to stay under 2^24.
INLINE Sums fold_segment(Sums total, Sums dot, float row_sum, Floats scale, Floats shift) {
    Floats exact =
        fused_floats(shift, BROADCAST(Floats, row_sum), __builtin_convertvector((Ints)dot, Floats));
    return (Sums)fused_floats(exact, scale, (Floats)total);
}

#include "compute/cpu/kernels/tile.h"

DEFINE_MICROKERNEL(multiply_f4, FORMAT_F4, DOT_ROWS)
DEFINE_DOT_FAMILY(ISA_NAME(gemm_scaled), [FORMAT_F4] = {multiply_f4, DOT_ROWS, 1, BYTE_SPEED, 0})
