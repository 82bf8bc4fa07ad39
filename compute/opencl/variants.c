// The list belongs to the compute thread. A builder only fills in its own entry.
#include "compute/opencl/variants.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/opencl/programs.h"

enum { MAX_REQUESTS = 32 };

static Variant *variants;

static struct {
    pthread_t threads[MAX_REQUESTS];
    size_t started, joined;
    pthread_mutex_t turn; // a compiler takes much memory, so one runs at a time
} builders = {.turn = PTHREAD_MUTEX_INITIALIZER};

unsigned specialty_tile(const Specialty *specialty) {
    return specialty->family == FAMILY_FLOATS && cl.traits.is_gpu ? 8 * TILE_SIDE : 4 * TILE_SIDE;
}

void specialty_define(const Specialty *specialty, char definitions[DEFINITIONS_SIZE]) {
    snprintf(definitions, DEFINITIONS_SIZE,
             "#define BODY %d\n#define FAMILY %d\n#define ROW_DTYPE %d\n#define BITS %u\n"
             "#define BLOCK %u\n#define TILE %u\n#define SUB_GROUP %u\n%s",
             specialty->body, specialty->family, specialty->row_dtype, specialty->bits,
             specialty->block, specialty_tile(specialty), cl.traits.matrix_lanes,
             specialty->body == BODY_PORTABLE ? "" : cl.traits.prelude);
}

size_t specialties_of(int body, Specialty all[MAX_GENERAL_VARIANTS]) {
    size_t count = 0;
    for (unsigned bits = 2; bits <= (body == BODY_INTEL_NARROW ? 4 : 8); bits *= 2)
        all[count++] = (Specialty){body, FAMILY_FLOATS, .bits = bits};
    if (body == BODY_INTEL_NARROW)
        return count;
    all[count++] = (Specialty){body, FAMILY_FLOATS, .row_dtype = DTYPE_FP16};
    all[count++] = (Specialty){body, FAMILY_FLOATS, .row_dtype = DTYPE_BF16};
    all[count++] = (Specialty){body, .family = FAMILY_BYTES};
    if (body == BODY_INTEL)
        return count;
    all[count++] = (Specialty){body, FAMILY_FLOATS, .row_dtype = DTYPE_FP32};
    all[count++] = (Specialty){body, .family = FAMILY_LONGS};
    if (cl.traits.has_fp64)
        all[count++] = (Specialty){body, .family = FAMILY_DOUBLES};
    return count;
}

static bool build(Variant *variant, Error *error) {
    const Specialty *specialty = &variant->specialty;
    char definitions[DEFINITIONS_SIZE];
    specialty_define(specialty, definitions);
    cl_program program =
        program_build(PROGRAM_MULTIPLY, definitions, specialty->family == FAMILY_DOUBLES, error);
    variant->is_ready = program &&
                        (specialty->body != BODY_PORTABLE ||
                         (variant->one_row = program_kernel(program, "one_row", error))) &&
                        (variant->few_rows = program_kernel(program, "few_rows", error)) &&
                        (variant->tiled = program_kernel(program, "tiled", error));
    return variant->is_ready;
}

static Variant *add(const Specialty *specialty) {
    Variant *variant = malloc(sizeof *variant);
    if (variant) {
        *variant = (Variant){*specialty, .next = variants};
        variants = variant;
    }
    return variant;
}

bool variants_build(int body, Error *error) {
    Specialty all[MAX_GENERAL_VARIANTS];
    for (size_t i = 0, count = specialties_of(body, all); i < count; i++) {
        Variant *variant = add(&all[i]);
        if (!(variant ? build(variant, error) : fail_out_of_memory(error)))
            return false;
    }
    return true;
}

static Variant *find(const Specialty *specialty) {
    Variant *variant = variants;
    while (variant && memcmp(&variant->specialty, specialty, sizeof *specialty) != 0)
        variant = variant->next;
    return variant;
}

static void *build_in_turn(void *variant) {
    Error ignored;
    pthread_mutex_lock(&builders.turn);
    build(variant, &ignored);
    pthread_mutex_unlock(&builders.turn);
    return NULL;
}

void variants_request(const Specialty *specialty) {
    Variant *variant = builders.started < MAX_REQUESTS && !find(specialty) ? add(specialty) : NULL;
    if (variant &&
        !pthread_create(&builders.threads[builders.started], NULL, build_in_turn, variant))
        builders.started++;
}

void variants_await(void) {
    while (builders.joined < builders.started)
        pthread_join(builders.threads[builders.joined++], NULL);
}

const Variant *variants_find(Specialty specialty) {
    const Variant *variant = find(&specialty);
    if (specialty.bits && !(variant && variant->is_ready))
        variant = find(&(Specialty){specialty.body, specialty.family, .bits = specialty.bits});
    return variant && variant->is_ready ? variant : NULL;
}
