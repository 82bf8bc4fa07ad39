// Division that rounds up, for the host and the device.
#pragma once

#include <stdint.h>

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}
