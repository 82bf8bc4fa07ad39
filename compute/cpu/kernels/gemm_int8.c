// The int8 family: exact sums of raw codes. The driver corrects them for zero points.
#include "compute/cpu/kernels/dot.h"

#define USES_SEGMENTS(format) false

#include "compute/cpu/kernels/tile.h"

DEFINE_DOT_FAMILY(ISA_NAME(gemm_int8))
