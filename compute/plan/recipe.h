// Decides how a product is computed, from its operands alone and never from its batch.
#pragma once

#include "compute/graph/op.h"
#include "compute/plan/formats.h"
#include "compute/plan/precision.h"
#include "compute/tensor/value_type.h"

typedef struct Node Node;

// How products are summed.
typedef enum {
    FAMILY_FP32,
    FAMILY_BF16, // pairs of bf16 products, summed in fp32; only where the ISA has it
    FAMILY_FP64,
    FAMILY_INT64,
    FAMILY_INT8,   // signed bytes by unsigned codes, exactly, in int32
    FAMILY_SCALED, // the same within each segment, whose sum is then scaled and added in fp32
    FAMILY_COUNT
} Family;

typedef struct {
    const char *name;
    DType row; // what a is packed as
    DType sum;
} FamilyInfo;

extern const FamilyInfo FAMILIES[FAMILY_COUNT];

// The b of a product, as it will be held.
typedef struct {
    const Tensor *tensor;
    bool transposed; // K is its last axis
    size_t matrices, columns, depth;
    PanelFormat format;
    size_t segment; // Q formats: the depth that shares a scale and a zero; 0 for all of it
} WeightsSpec;

typedef struct {
    Family family;
    WeightsSpec weights;
    bool quantises_rows; // a becomes int8 on the fly, with a scale for each row
} Recipe;

// `operands` are a, b and c. `has_bf16` tells whether the back end has kernels of the bf16 family.
Recipe recipe_choose(const Node *node, Tensor *const *operands, Precision precision, bool has_bf16);

// Whether products of these recipes can be one product with more rows.
bool recipes_stack(const Recipe *a, const Recipe *b);

// Whether the sums are of whole numbers, to which the scales are applied afterwards.
static inline bool family_is_exact(Family family) {
    return family == FAMILY_INT8 || family == FAMILY_INT64;
}

// Whether a scale or zero point of `tensor` has more than one entry along K.
bool varies_along_depth(const Tensor *parameter, const Tensor *tensor, bool depth_is_last);

// Such as "avx512 fp32 x fp16": the ISA, what a is multiplied as, and how b is held.
void recipe_name(const Recipe *recipe, const char *isa, char *name);
