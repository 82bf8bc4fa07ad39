// How a kernel says that its operands are wrong.
#pragma once

#include "compute/cuda/gpu.cuh"

// Whether this is the first stage to fail. Later ones may only be reading what that left.
__device__ inline bool fail_check(GpuCheck check) {
    uint32_t first = atomicCAS(&check.verdict->stage, 0, check.stage);
    return first == 0 || first == check.stage;
}

// Finds the place of an index, which may count from the end. False if it has none.
__device__ inline bool resolve_index(int64_t index, bool is_signed, size_t position, size_t limit,
                                     GpuCheck check, size_t *place) {
    *place = index + (index < 0 && is_signed ? limit : 0);
    if (*place < limit)
        return true;
    if (!fail_check(check))
        return false;
    auto *halves = (unsigned long long *)check.verdict->index_halves;
    atomicMax(&halves[0], ~position << 32 | (uint32_t)index);
    atomicMax(&halves[1], ~position << 32 | (uint64_t)index >> 32);
    return false;
}
