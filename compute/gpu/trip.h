// A job's way to the GPU and back: one trip for its inputs, and one for its outputs.
#pragma once

#include "compute/gpu/rows.h"
#include "compute/run/backend.h"

extern const Trips GPU_TRIPS;

// On the GPU.
GpuVerdict *trip_verdict(const void *trip);
