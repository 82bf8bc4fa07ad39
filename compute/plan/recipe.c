// Every pair of operands has a recipe. The rarer ones are widened while they are packed.
#include "compute/plan/recipe.h"

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/graph/graph.h"

const FamilyInfo FAMILIES[FAMILY_COUNT] = {
    [FAMILY_FP32] = {" fp32 x ", DTYPE_FP32, DTYPE_FP32},
    [FAMILY_BF16] = {" bf16 x ", DTYPE_BF16, DTYPE_FP32},
    [FAMILY_FP64] = {" fp64 x ", DTYPE_FP64, DTYPE_FP64},
    [FAMILY_INT64] = {" int64 x ", DTYPE_INT64, DTYPE_INT64},
    [FAMILY_INT8] = {" int8 x ", DTYPE_INT8, DTYPE_INT32},
    [FAMILY_SCALED] = {" int8 x scaled ", DTYPE_INT8, DTYPE_FP32},
};

// A segment is whole lines in every format, and short enough for the scaled family to be exact.
enum { MIN_SEGMENT = 16, MAX_SEGMENT = 256 };

static int depth_axis(const Tensor *tensor, bool depth_is_last) {
    return tensor->shape.rank - (depth_is_last || tensor->shape.rank == 1 ? 1 : 2);
}

bool varies_along_depth(const Tensor *parameter, const Tensor *tensor, bool depth_is_last) {
    return parameter && parameter->shape.rank > 0 &&
           parameter->shape.dims[depth_axis(tensor, depth_is_last)] != 1;
}

typedef struct {
    ValueType type;
    bool scale_varies, zero_varies; // along K
} Factor;

static Factor describe(const Tensor *tensor, bool depth_is_last) {
    return (Factor){tensor_type(tensor),
                    varies_along_depth(tensor->quantisation.scale, tensor, depth_is_last),
                    varies_along_depth(tensor->quantisation.zero_point, tensor, depth_is_last)};
}

static bool is_uniform(const Factor *factor) {
    return !factor->scale_varies && !factor->zero_varies;
}

// Picks the format of b's codes, if the kernels can dequantise them exactly.
static bool choose_codes(const Factor *b, WeightsSpec *weights) {
    DType dtype = b->type.dtype;
    // Signed codes are held with an offset, and adding that to a float zero point would round.
    bool float_shift = b->type.shift == SHIFT_FLOAT && DTYPES[dtype].kind == KIND_UNSIGNED;
    PanelFormat format = format_for_codes(dtype);
    if (format == FORMAT_COUNT ||
        !(FORMATS[format].stands_for ? !weights->tensor->quantisation.zero_point
                                     : type_has_byte_codes(&b->type) || float_shift))
        return false;
    if (!is_uniform(b)) {
        const Tensor *tensor = weights->tensor;
        size_t block = tensor->quantisation.block[depth_axis(tensor, weights->transposed)];
        size_t segment = block & -block;
        if (segment < MIN_SEGMENT || weights->depth == 0)
            return false;
        weights->segment = segment < MAX_SEGMENT ? segment : MAX_SEGMENT;
    }
    weights->format = format;
    return true;
}

static PanelFormat float_format(const ValueType *b) {
    if (type_is_quantised(b) || !dtype_is_float(b->dtype))
        return FORMAT_FP32;
    return b->dtype == DTYPE_BF16      ? FORMAT_BF16
           : dtype_fits_fp16(b->dtype) ? FORMAT_FP16
                                       : FORMAT_FP32;
}

// Enough for the size of data - zero_point.
static int code_bits(const Tensor *tensor) {
    const Tensor *zero = tensor->quantisation.zero_point;
    unsigned bits = dtype_bits(tensor->dtype);
    return (int)(tensor->quantisation.shift == SHIFT_WIDE
                     ? size_max(bits, dtype_bits(zero->dtype)) + 1
                     : bits);
}

// A float result must not show a sum that wrapped in int64. But only an integer sum can take in an
// integer c before the scales.
static bool outgrows_int64(const Node *node, Tensor *const *operands, size_t depth) {
    const Tensor *a = operands[0], *b = operands[1], *c = operands[2];
    bool may_join = c && !dtype_is_float(c->dtype);
    return dtype_is_float(node->lane) &&
           !(may_join && (a->quantisation.scale || b->quantisation.scale)) &&
           ldexp((double)depth, code_bits(a) + code_bits(b)) > 0x1p63;
}

// Whether the operand is bf16 already, or the client lets us round it to that.
static bool may_be_bf16(const ValueType *type, Precision precision) {
    return !type_is_quantised(type) && (type->dtype == DTYPE_BF16 || (precision == PRECISION_BF16 &&
                                                                      dtype_is_float(type->dtype)));
}

Recipe recipe_choose(const Node *node, Tensor *const *operands, Precision precision,
                     bool has_bf16) {
    const Tensor *tensor = operands[1];
    MatmulSizes sizes = matmul_sizes(&operands[0]->shape, &tensor->shape, &node->matmul);
    Recipe recipe = {.weights = {.tensor = tensor,
                                 .transposed = node->matmul.trans_b || tensor->shape.rank == 1,
                                 .matrices = 1,
                                 .columns = sizes.columns,
                                 .depth = sizes.b_depth}};
    WeightsSpec *weights = &recipe.weights;
    for (int axis = 0; axis < tensor->shape.rank - 2; axis++)
        weights->matrices *= tensor->shape.dims[axis];
    Factor a = describe(operands[0], !node->matmul.trans_a),
           b = describe(tensor, weights->transposed);

    bool whole = type_has_integer_codes(&a.type) && type_has_integer_codes(&b.type) &&
                 !a.scale_varies && !b.scale_varies;
    if (whole && !outgrows_int64(node, operands, weights->depth)) {
        weights->format = FORMAT_INT64;
        bool bytes = type_has_byte_codes(&a.type) && is_uniform(&a) && is_uniform(&b) &&
                     choose_codes(&b, weights);
        recipe.family = bytes ? FAMILY_INT8 : FAMILY_INT64;
    } else if (whole || node->lane == DTYPE_FP64) {
        recipe.family = FAMILY_FP64;
        weights->format = FORMAT_FP64;
    } else if (has_bf16 && may_be_bf16(&a.type, precision) && may_be_bf16(&b.type, precision)) {
        recipe.family = FAMILY_BF16;
        weights->format = FORMAT_BF16;
    } else if (!choose_codes(&b, weights)) {
        weights->format = float_format(&b.type);
    } else if (precision == PRECISION_INT8 && (!is_uniform(&b) || type_has_byte_codes(&b.type))) {
        recipe.family = is_uniform(&b) ? FAMILY_INT8 : FAMILY_SCALED;
        recipe.quantises_rows = true;
    }
    return recipe;
}

bool recipes_stack(const Recipe *a, const Recipe *b) {
    return a->weights.tensor == b->weights.tensor && a->weights.matrices == 1 &&
           a->weights.transposed == b->weights.transposed && a->family == b->family &&
           a->weights.format == b->weights.format;
}

void recipe_name(const Recipe *recipe, const char *isa, char *name) {
    char *end = stpcpy(stpcpy(name, isa), FAMILIES[recipe->family].name);
    stpcpy(end, dtype_name(recipe->weights.tensor->dtype));
}
