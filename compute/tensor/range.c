// Threads that scan at the same time find the same, so none waits for another.
#include "compute/tensor/range.h"

#include <math.h>

#include "compute/tensor/number.h"

static void scan(Tensor *tensor) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count && !isnan(low); i++) {
        double value = code_to_double(tensor->dtype, code_load(tensor->dtype, tensor->data, i));
        low = value != floor(value) ? NAN : value < low ? value : low;
        high = value > high ? value : high;
    }
    tensor->range.low = low;
    tensor->range.high = high;
    tensor->range.known = true;
}

bool tensor_holds_integers(const Tensor *tensor, double low, double high) {
    if (!tensor->range.known)
        scan((Tensor *)tensor);
    return tensor->range.low >= low && tensor->range.high <= high;
}
