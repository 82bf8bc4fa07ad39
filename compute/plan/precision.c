// The precisions as clients write them.
#include "compute/plan/precision.h"

const char *const PRECISION_NAMES[PRECISION_COUNT] = {"full", "tf32", "bf16", "int8", "fp16"};
