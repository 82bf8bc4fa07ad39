// The builds of kernels/multiply.cl.
#pragma once

#include <stdatomic.h>

#include "compute/opencl/driver.h"
#include "compute/opencl/operands.h"

// multiply.cl explains these.
typedef struct {
    int body, family;
    DType row_dtype;
    unsigned bits, block;
} Specialty;

typedef struct Variant {
    Specialty specialty;
    cl_kernel one_row, few_rows, tiled; // Intel's bodies lack the first
    atomic_bool is_ready;
    struct Variant *next;
} Variant;

// The side of the portable body's tile.
unsigned specialty_tile(const Specialty *specialty);

enum { DEFINITIONS_SIZE = 8 << 10 };
void specialty_define(const Specialty *specialty, char definitions[DEFINITIONS_SIZE]);

// Those that between them take every product of which the body is capable. Returns how many.
enum { MAX_GENERAL_VARIANTS = 12 };
size_t specialties_of(int body, Specialty all[MAX_GENERAL_VARIANTS]);

bool variants_build(int body, Error *error);

// Starts a build on another thread, unless there has been one. A failure leaves it not ready.
void variants_request(const Specialty *specialty);
void variants_await(void);

// The one of that very specialty if it is ready, else the general one, else NULL. They give the
// same bits.
const Variant *variants_find(Specialty specialty);
