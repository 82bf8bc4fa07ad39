// Decides how a product is computed, from its operands alone and never from its batch.
#pragma once

#include "compute/cpu/kernels.h"

typedef struct {
    const char *name;
    DType row; // what a is packed as
    DType sum;
} FamilyInfo;

extern const FamilyInfo FAMILIES[FAMILY_COUNT];

// The b of a product, as panels will hold it.
typedef struct {
    const Tensor *tensor;
    bool transposed; // K is its last axis
    size_t matrices, columns, depth;
    Format format;
    size_t segment; // Q formats: the depth that shares a scale and a zero; 0 for all of it
} WeightsSpec;

typedef struct {
    Family family;
    WeightsSpec weights;
    bool quantises_rows; // a becomes int8 on the fly, with a scale for each row
} Recipe;

Recipe recipe_choose(const Kernels *kernels, const Step *step, Precision precision,
                     const Tensor *a);

// Whether products of these recipes can be one product with more rows.
bool recipes_stack(const Recipe *a, const Recipe *b);

// Whether the sums are of whole numbers, to which the scales are applied afterwards.
static inline bool family_is_exact(Family family) {
    return family == FAMILY_INT8 || family == FAMILY_INT64;
}

// Whether a scale or zero point of `tensor` has more than one entry along K.
bool varies_along_depth(const Tensor *parameter, const Tensor *tensor, bool depth_is_last);

// Such as "avx512 fp32 x fp16": the ISA, what a is multiplied as, and how b is held.
void recipe_name(const Recipe *recipe, const Kernels *kernels, char *name);
