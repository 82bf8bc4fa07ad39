// The range of a tensor's values, for checks that every request would otherwise repeat.
#pragma once

#include "compute/tensor/tensor.h"

// Whether every value of the data is a whole number from `low` to `high`. Only the first call reads
// the values. Any thread.
bool tensor_holds_integers(const Tensor *tensor, double low, double high);
