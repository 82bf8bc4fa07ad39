// The kernels other than products. compute/gpu/device.h describes them.
#pragma once

#include "compute/gpu/device.h"
#include "compute/opencl/driver.h"
#include "compute/opencl/operands.h"

// Builds them, and puts them into the table.
bool launches_install(GpuDevice *table, Error *error);

CodesLayout codes_layout(const GpuCodes *codes);

// Returns a new block.
void *launch_quantise_rows(const GpuRows *rows, size_t count, QuantisedLayout *layout);
