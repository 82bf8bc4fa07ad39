// Every form is made on the GPU from b's mirror.
#include "compute/gpu/weights.h"

#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"

// A form that is kept may have this many times the bits of the tensor.
enum { MAX_GROWTH = 4 };

typedef struct {
    Derived link;
    bool transposed, scaled;
    GpuRows rows; // of DTYPE_NONE for shuffled codes
} Form;

static void destroy(Derived *link) {
    gpu->free(((Form *)link)->rows.data);
    free(link);
}

static const Form *find(const Weights *weights, DType dtype) {
    for (const Derived *link = weights->spec->tensor->derived; link; link = link->next) {
        const Form *form = (const Form *)link;
        if (link->destroy == destroy && form->rows.dtype == dtype &&
            form->scaled == weights->scaled && form->transposed == weights->spec->transposed)
            return form;
    }
    return NULL;
}

// Gives the rows to the tensor for good, or frees them.
static const Form *keep(const Weights *weights, GpuRows rows) {
    Tensor *tensor = (Tensor *)weights->spec->tensor;
    Form *form = gpu->has_fault() ? NULL : malloc(sizeof *form);
    if (!form) {
        gpu->free(rows.data);
        return NULL;
    }
    *form = (Form){{tensor->derived, destroy}, weights->spec->transposed, weights->scaled, rows};
    tensor->derived = &form->link;
    return form;
}

static bool is_one_for_each_column(const Tensor *parameter, const WeightsSpec *spec) {
    int axis = !spec->transposed;
    return !parameter || parameter->shape.rank == 0 || parameter->shape.dims[axis] == 1 ||
           spec->tensor->quantisation.block[axis] == 1;
}

GpuCodes weights_codes(const WeightsSpec *spec) {
    const Tensor *b = spec->tensor;
    const Quantisation *given = &b->quantisation;
    ValueType type = tensor_type(b);
    if (!gpu->shuffle_codes || b->on_device || b->shape.rank != 2 || spec->depth == 0 ||
        !format_has_integer_codes(format_for_codes(b->dtype)) || !type_has_byte_codes(&type) ||
        b->dtype == DTYPE_BOOL || !is_one_for_each_column(given->scale, spec) ||
        !is_one_for_each_column(given->zero_point, spec))
        return (GpuCodes){0};
    bool varies = varies_along_depth(given->scale, b, spec->transposed) ||
                  varies_along_depth(given->zero_point, b, spec->transposed);
    return (GpuCodes){b->dtype, spec->columns, spec->depth,
                      varies ? given->block[spec->transposed] : spec->depth};
}

// Of a matrix that is laid out as b is, or of a single number.
static GpuStrided strided(const void *data, const Shape *shape, bool transposed) {
    GpuStrided result = {.data = data};
    if (shape->rank == 2) {
        result.strides[!transposed] = shape->dims[0] > 1 ? shape->dims[1] : 0;
        result.strides[transposed] = shape->dims[1] > 1;
    }
    return result;
}

// The caller frees the data.
static GpuStrided as_floats(const Tensor *parameter, bool transposed) {
    if (!parameter)
        return (GpuStrided){0};
    size_t count = shape_count(&parameter->shape);
    GpuRows floats = aligned_rows_create(DTYPE_FP32, 1, count);
    gpu->map(&(GpuMap){.count = count,
                       .source = describe_array(mirror_data(parameter), parameter->dtype),
                       .out = floats});
    return strided(floats.data, &parameter->shape, transposed);
}

static const Form *shuffled_form(const Weights *weights) {
    const Form *form = find(weights, DTYPE_NONE);
    if (form)
        return form;
    const Tensor *b = weights->spec->tensor;
    bool transposed = weights->spec->transposed;
    GpuStrided scales = as_floats(b->quantisation.scale, transposed);
    GpuStrided zero_points = as_floats(b->quantisation.zero_point, transposed);
    void *shuffled = gpu->shuffle_codes(
        &weights->codes, strided(mirror_data(b), &b->shape, transposed), scales, zero_points);
    gpu->free((void *)scales.data);
    gpu->free((void *)zero_points.data);
    return keep(weights, (GpuRows){.data = shuffled});
}

static TensorReader read_by_columns(const Weights *weights) {
    const WeightsSpec *spec = weights->spec;
    const Shape *own = &spec->tensor->shape;
    Shape shape = shape_of_matrices(own, own->rank - 2, spec->columns, spec->depth);
    TensorReader reader;
    reader_init(&reader, spec->tensor, !spec->transposed, &shape);
    if (!weights->scaled)
        reader.scale.tensor = NULL;
    if (dtype_bits(weights->dtype) == 8)
        reader.zero_point.tensor = NULL; // the sums are corrected for it
    return reader;
}

bool weights_prepare(Weights *weights) {
    const WeightsSpec *spec = weights->spec;
    const Form *codes = weights->codes.dtype ? shuffled_form(weights) : NULL;
    if (weights->codes.dtype && !codes)
        return false;
    const Form *form = weights->fused ? codes : find(weights, weights->dtype);
    TensorReader reader = read_by_columns(weights);
    if (form)
        weights->rows = form->rows;
    if (form || reader_has_aligned_rows(&reader, weights->dtype, spec->depth))
        return true;

    size_t count = spec->matrices * spec->columns;
    weights->rows = aligned_rows_create(weights->dtype, count, spec->depth);
    if (codes)
        gpu->expand_codes(&weights->codes, codes->rows.data, &weights->rows);
    else
        copy_rows(&reader, 0, count, weights->rows, 0);
    if (spec->tensor->stored && !weights->is_passing &&
        dtype_bits(weights->dtype) <= MAX_GROWTH * dtype_bits(spec->tensor->dtype))
        return keep(weights, weights->rows);
    weights->owned = weights->rows.data;
    return weights->owned;
}

GpuRows weights_rows(const Weights *weights) {
    const WeightsSpec *spec = weights->spec;
    return weights->rows.data
               ? weights->rows
               : (GpuRows){mirror_data(spec->tensor), weights->dtype, spec->depth, spec->depth};
}

void weights_clear(Weights *weights) {
    gpu->free(weights->owned);
    *weights = (Weights){0};
}
