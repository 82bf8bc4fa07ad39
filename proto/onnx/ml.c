// The operators of ai.onnx.ml.
#include "proto/onnx/operator.h"

const Operator ML_OPERATORS[] = {{0}};
