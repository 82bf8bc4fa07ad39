// The bf16 family on vectors: a step takes a pair of values from each operand.
#include "compute/cpu/kernels/target.h"

typedef Words Sums;
typedef uint32_t Element;

#define USES_SEGMENTS(format) false
#define line_steps(format) 1U
#define load_weights(format, line, step, scales, zeros) (*(const Words *)(line))
#define multiply_add(format, sums, weights, value) dot_bf16(sums, weights, value)

#include "compute/cpu/kernels/tile.h"

DEFINE_MICROKERNEL(multiply_bf16, FORMAT_BF16, PLAIN_ROWS)

void ISA_NAME(install)(Kernels *kernels) {
    kernels->gemm[FAMILY_BF16][FORMAT_BF16] =
        (Microkernel){multiply_bf16, PLAIN_ROWS, sizeof(uint16_t), 2 * FLOAT_SPEED, 0};
}
