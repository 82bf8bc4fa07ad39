// The int8 family: exact sums of raw codes. The driver corrects them for zero points.
#include "compute/cpu/kernels/dot.h"

#define USES_SEGMENTS(format) false

#include "compute/cpu/kernels/tile.h"

#if DOT_BYTES_EXACT
DEFINE_DOT_FAMILY(ISA_NAME(gemm_int8))
#else
DEFINE_MICROKERNEL(multiply_q7, FORMAT_Q7, Q8_ROWS)
DEFINE_DOT_FAMILY(ISA_NAME(gemm_int8), [FORMAT_Q7] = {multiply_q7, Q8_ROWS, 1, BYTE_SPEED * 1.5,
                                                      LEAST_Q7_CODE})
#endif
