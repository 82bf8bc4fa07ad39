// Products: which body and which kernel each takes. compute/gpu/device.h describes these.
#pragma once

#include "compute/gpu/device.h"

// Up to which body products may go. It starts as BODY_PORTABLE.
extern int opencl_best_body;

const char *opencl_multiply(const GpuProduct *product);
bool opencl_codes_fuse(const GpuCodes *codes, DType row_dtype);
void opencl_specialise(const GpuCodes *codes, DType row_dtype, bool may_round_rows);
