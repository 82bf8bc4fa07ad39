// A quicker kernel for the commonest kind of normalise_rows.
#pragma once

#include "compute/cuda/gpu.cuh"

// False if the map is not of that kind.
bool queue_short_norm(const GpuRowMap &map);
