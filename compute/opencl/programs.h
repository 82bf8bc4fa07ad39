// Builds programs from the sources in kernels/, and keeps their binaries on disk. Any thread.
#pragma once

#include "compute/opencl/driver.h"

typedef enum {
    PROGRAM_GENERAL, // for any dtypes
    PROGRAM_QUICK,   // in fp32, which every device has at full speed
    PROGRAM_MULTIPLY,
} ProgramKind;

// All of its source after these definitions, for free. NULL when memory is short.
char *program_source(ProgramKind kind, const char *definitions, bool has_fp64);

const char *program_options(bool has_fp64);

// NULL on failure, with the compiler's first complaint.
cl_program program_build(ProgramKind kind, const char *definitions, bool has_fp64, Error *error);

cl_kernel program_kernel(cl_program program, const char *name, Error *error);
