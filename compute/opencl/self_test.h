// Checks a body on the device itself, since a build that succeeds does not prove that it computes.
#pragma once

#include "compute/base/error.h"
#include "compute/gpu/device.h"

// Runs each of its kernels on whole numbers, whose sums must be exact. It must be the best body.
bool self_test(const GpuDevice *table, int body, Error *error);
