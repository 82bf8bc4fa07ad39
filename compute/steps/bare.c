// Chooses between the readings of bare numbers: fp32, fp64, or 64-bit integers.
#include "compute/steps/bare.h"

#include <math.h>

#include "compute/tensor/number.h"

static bool is_bare(const Tensor *tensor) {
    return tensor && tensor->as_fp64;
}

static bool loses_digits(const Tensor *bare) {
    const float *narrow = bare->data;
    const double *wide = bare->as_fp64->data;
    for (size_t i = 0, count = shape_count(&bare->shape); i < count; i++)
        if (narrow[i] != wide[i] && !isnan(wide[i]))
            return true;
    return bare->excess;
}

static bool is_64_bit_integer(DType dtype) {
    return dtype == DTYPE_INT64 || dtype == DTYPE_UINT64;
}

// The code that a cast gives the number, and whether that is the number itself.
static bool read_integer(const Tensor *bare, size_t index, DType dtype, uint64_t *code) {
    double nearest = ((const double *)bare->as_fp64->data)[index];
    if (!(fabs(nearest) <= 0x1p64)) {
        *code = code_from_double(dtype, nearest);
        return false;
    }
    __int128 whole = (__int128)nearest + (bare->excess ? bare->excess[index] : 0);
    __int128 least = dtype_min(dtype), most = dtype_max(dtype);
    *code = (uint64_t)(whole < least ? least : whole > most ? most : whole);
    return whole >= least && whole <= most && nearest == trunc(nearest);
}

static bool holds_all(DType dtype, const Tensor *bare) {
    for (size_t i = 0, count = shape_count(&bare->shape); i < count; i++)
        if (!read_integer(bare, i, dtype, &(uint64_t){0}))
            return false;
    return true;
}

// Replaces `*reading`. `dtype` is fp64 or a 64-bit integer.
static bool read_as(DType dtype, const Tensor *bare, Tensor **reading, Error *error) {
    Tensor *made = dtype == DTYPE_FP64 ? tensor_retain(bare->as_fp64)
                                       : tensor_create(dtype, &bare->shape, error);
    if (!made)
        return false;
    for (size_t i = 0, count = shape_count(&bare->shape); dtype != DTYPE_FP64 && i < count; i++)
        read_integer(bare, i, dtype, (uint64_t *)made->data + i);
    tensor_release(*reading);
    *reading = made;
    return true;
}

// Quantising to a narrow dtype is arithmetic in fp32, as in ONNX.
static bool refine_cast(const Tensor *input, Step *step, Error *error) {
    const QuantisationSpec *spec = &step->to.quantisation;
    DType dtype = step->to.dtype;
    bool quantises = spec->scale || spec->zero_point || spec->automatic;
    if (!dtype || dtype == DTYPE_FP32 || (quantises && dtype_fits_fp32(dtype)) ||
        !loses_digits(input))
        return true;
    bool as_integers = input->excess && is_64_bit_integer(dtype) && !quantises;
    return read_as(as_integers ? dtype : DTYPE_FP64, input, &step->own_input, error);
}

// One side of a comparison.
typedef struct {
    const Tensor *bare; // NULL for any other value
    ValueType type;
    Tensor **reading;
} Side;

// DTYPE_NONE where fp32 will do. Beside narrower floats it must: 0.1 is then meant to equal the 0.1
// that they were made from.
static DType choose_reading(const Side *side, const Side *other) {
    bool integer = type_is_integer(&other->type);
    if (!side->bare || !(other->bare || integer || type_needs_fp64(&other->type)))
        return DTYPE_NONE;
    bool beyond_fp64 = other->bare ? side->bare->excess || other->bare->excess
                                   : integer && is_64_bit_integer(type_integer_dtype(&other->type));
    if (beyond_fp64 && holds_all(DTYPE_INT64, side->bare))
        return DTYPE_INT64;
    if (beyond_fp64 && holds_all(DTYPE_UINT64, side->bare))
        return DTYPE_UINT64;
    return loses_digits(side->bare) ? DTYPE_FP64 : DTYPE_NONE;
}

static bool refine_comparison(const StepList *list, Step *step, Error *error) {
    Operand *operand = &step->operand;
    if (!operand_is_given(operand))
        return true;
    const Tensor *left = step->source == 0 ? list->input : NULL;
    const Tensor *right = *operand->variable && operand->value == 0 ? list->input : operand->tensor;
    Side sides[] = {
        {is_bare(left) ? left : NULL, steps_value_type(list, step->source), &step->own_input},
        {is_bare(right) ? right : NULL,
         right ? tensor_type(right) : steps_value_type(list, operand->value), &operand->tensor}};
    DType readings[] = {choose_reading(&sides[0], &sides[1]), choose_reading(&sides[1], &sides[0])};
    for (size_t i = 0; i < 2; i++)
        if (readings[i] && !read_as(readings[i], sides[i].bare, sides[i].reading, error))
            return false;
    if (readings[1])
        *operand->variable = '\0';
    return true;
}

bool bare_refine(const StepList *list, Step *step, Error *error) {
    if (OPS[step->op].form == FORM_COMPARISON)
        return refine_comparison(list, step, error);
    return step->op != OP_CAST || step->source != 0 || !is_bare(list->input) ||
           refine_cast(list->input, step, error);
}
