// The kernels read the host's own structures, so those headers are part of every program.
#include "compute/opencl/programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/embed.h"
#include "compute/opencl/cache.h"

#define SOURCE(name, path) EMBED(OPENCL_##name, "compute/" path);
#define LISTED(name, path) OPENCL_##name,

// clang-format off
#define COMMON_SOURCES(X)                                                                          \
    X(PRELUDE, "opencl/kernels/prelude.cl")                                                        \
    X(DTYPE, "tensor/dtype.h") X(SHAPE, "tensor/shape.h")                                          \
    X(OP, "graph/op.h") X(ATTENTION_H, "graph/attention.h") X(FOREST, "graph/forest.h")            \
    X(ROWS_H, "gpu/rows.h") X(KERNELS, "gpu/kernels.h") X(PRIMITIVES_H, "gpu/primitives.h")        \
    X(OPERANDS, "opencl/operands.h")                                                               \
    X(REALS, "opencl/kernels/reals.cl") X(ACTIVATION, "graph/activation.h")
#define ANY_DTYPE_SOURCES(X)                                                                       \
    X(HEAPS, "opencl/kernels/heaps.cl") X(NUMBERS, "opencl/kernels/numbers.cl")
#define GENERAL_SOURCES(X)                                                                         \
    X(ARITHMETIC, "opencl/kernels/arithmetic.cl") X(MAP, "opencl/kernels/map.cl")                  \
    X(PRIMITIVES, "opencl/kernels/primitives.cl") X(TOP_K, "opencl/kernels/top_k.cl")
#define QUICK_SOURCES(X)                                                                           \
    X(ROWS, "opencl/kernels/rows.cl") X(ATTENTION, "opencl/kernels/attention.cl")                  \
    X(CODES, "opencl/kernels/codes.cl")
#define MULTIPLY_SOURCES(X) X(MULTIPLY, "opencl/kernels/multiply.cl")

COMMON_SOURCES(SOURCE)
ANY_DTYPE_SOURCES(SOURCE)
GENERAL_SOURCES(SOURCE)
QUICK_SOURCES(SOURCE)
MULTIPLY_SOURCES(SOURCE)

enum { MAX_SOURCES = 24, LOG_SIZE = 1 << 20 };

static const char *const SOURCES[][MAX_SOURCES] = {
    [PROGRAM_GENERAL] = {COMMON_SOURCES(LISTED) ANY_DTYPE_SOURCES(LISTED) GENERAL_SOURCES(LISTED)},
    [PROGRAM_QUICK] = {COMMON_SOURCES(LISTED) ANY_DTYPE_SOURCES(LISTED) QUICK_SOURCES(LISTED)},
    [PROGRAM_MULTIPLY] = {COMMON_SOURCES(LISTED) MULTIPLY_SOURCES(LISTED)},
};
// clang-format on

static void write_without_includes(FILE *out, const char *text) {
    for (size_t length; *text; text += length) {
        length = strcspn(text, "\n") + 1;
        if (strncmp(text, "#include", 8) != 0 && strncmp(text, "#pragma once", 12) != 0)
            fwrite(text, 1, length, out);
    }
}

char *program_source(ProgramKind kind, const char *definitions, bool has_fp64) {
    char *source = NULL;
    size_t size;
    FILE *out = open_memstream(&source, &size);
    if (!out)
        return NULL;
    fprintf(out, "#define HAS_FP64 %d\n%s\n", has_fp64, definitions);
    for (const char *const *text = SOURCES[kind]; *text; text++)
        write_without_includes(out, *text);
    if (ferror(out) | fclose(out)) {
        free(source);
        return NULL;
    }
    return source;
}

const char *program_options(bool has_fp64) {
#define OPTIONS "-cl-std=CL1.2 -w"
#define FLOATS " -cl-single-precision-constant"
#define DIVISION " -cl-fp32-correctly-rounded-divide-sqrt"
    static const char *const ALL[2][2] = {{OPTIONS FLOATS, OPTIONS FLOATS DIVISION},
                                          {OPTIONS, OPTIONS DIVISION}};
    return ALL[has_fp64][cl.traits.divides_exactly];
}

static void explain(cl_program program, cl_int status, Error *error) {
    char *log = calloc(1, LOG_SIZE);
    if (log && program)
        cl.GetProgramBuildInfo(program, cl.device, CL_PROGRAM_BUILD_LOG, LOG_SIZE - 1, log, NULL);
    const char *complaint = log ? strstr(log, "error") : NULL;
    if (!complaint)
        complaint = log && *log ? log : driver_status_name(status);
    error_set(error, ERROR_DEVICE_UNAVAILABLE, "device",
              "a kernel does not compile for %.60s: %.*s", cl.traits.name,
              (int)strcspn(complaint, "\n"), complaint);
    free(log);
}

static cl_program compile(const char *source, const char *options, Error *error) {
    cl_int status;
    cl_program program = cl.CreateProgramWithSource(cl.context, 1, &source, NULL, &status);
    if (program && !(status = cl.BuildProgram(program, 1, &cl.device, options, NULL, NULL)))
        return program;
    explain(program, status, error);
    if (program)
        cl.ReleaseProgram(program);
    return NULL;
}

cl_program program_build(ProgramKind kind, const char *definitions, bool has_fp64, Error *error) {
    const char *options = program_options(has_fp64);
    char *source = program_source(kind, definitions, has_fp64);
    if (!source) {
        error_set_out_of_memory(error);
        return NULL;
    }
    cl_program program = cache_load(source, options);
    if (!program && (program = compile(source, options, error)))
        cache_store(source, options, program);
    free(source);
    return program;
}

cl_kernel program_kernel(cl_program program, const char *name, Error *error) {
    cl_int status;
    cl_kernel kernel = cl.CreateKernel(program, name, &status);
    if (!kernel)
        error_set(error, ERROR_DEVICE_UNAVAILABLE, "device", "%.80s refuses the kernel %s: %s",
                  cl.traits.name, name, driver_status_name(status));
    return kernel;
}
