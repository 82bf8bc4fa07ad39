// A GPU made of the host's memory and plain loops, linked in the place of CUDA. With it, all of
// compute/gpu runs where there is no card.
//
// A server sets its memory by $FAKE_GPU_BYTES, and breaks it from the start by $FAKE_GPU_BREAKS.
#pragma once

#include "compute/gpu/device.h"

typedef struct {
    size_t launches, recordings, replays;
} FakeCounts;

extern FakeCounts fake_counts;

// While it is set, no download arrives unless another needs its room.
extern bool fake_holds_downloads;

// Its capacity, or with `is_secret` only the point at which it runs out.
void fake_set_memory(size_t bytes, bool is_secret);

// For good, as when a kernel has broken the context.
void fake_break(void);

// For the kernels. The GPU's pointers are not the host's, and neither side can use the other's.
void *fake_reach(const void *pointer);

#define FAKE_KERNEL(name, Arguments) void fake_##name(const Arguments *all);
GPU_KERNELS(FAKE_KERNEL)
FAKE_KERNEL(multiply, GpuProduct)
