// The scaled family: integer sums within each segment of K, scaled and added up in fp32.
#include "compute/cpu/kernels/dot.h"

#define USES_SEGMENTS(format) true
#define FOLDS_SEGMENTS

// A segment is short enough for every term of `exact` to stay under 2^24.
INLINE Sums fold_segment(int32_t bias, Sums total, Sums dot, float row_sum, const uint8_t *scales,
                         const uint8_t *zeros) {
    Floats zero = *(const Floats *)zeros - (float)bias;
    Floats exact =
        fused_floats(-zero, BROADCAST(Floats, row_sum), __builtin_convertvector((Ints)dot, Floats));
    return (Sums)fused_floats(exact, *(const Floats *)scales, (Floats)total);
}

#include "compute/cpu/kernels/tile.h"

DEFINE_DOT_FAMILY(ISA_NAME(gemm_scaled))
