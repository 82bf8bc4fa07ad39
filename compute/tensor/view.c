// Every view comes down to lines of evenly spaced entries, each repeated some number of times.
#include "compute/tensor/view.h"

static void add_axis(View *view, ViewAxis axis) {
    ViewAxis *inner = view->axis_count ? &view->axes[view->axis_count - 1] : NULL;
    if (axis.extent == 1)
        return;
    if (inner && inner->block == 1 && axis.block == 1 &&
        axis.stride == inner->stride * inner->extent)
        inner->extent *= axis.extent;
    else
        view->axes[view->axis_count++] = axis;
}

void view_init(View *view, const Tensor *tensor, const size_t *block, bool transposed,
               const Shape *shape) {
    view->tensor = tensor;
    view->axis_count = 0;
    if (!tensor)
        return;
    view->first = tensor->first;
    ViewAxis own[MAX_RANK]; // innermost first
    int rank = tensor->shape.rank;
    size_t stride = 1;
    for (int i = 0; i < rank; i++) {
        size_t entries = tensor->shape.dims[rank - 1 - i];
        if (tensor->strides)
            stride = tensor->strides[rank - 1 - i];
        own[transposed && rank > 1 && i < 2 ? 1 - i : i] =
            entries == 1 ? (ViewAxis){.block = 1}
                         : (ViewAxis){.stride = stride, .block = block ? block[rank - 1 - i] : 1};
        stride *= entries;
    }
    for (int i = 0; i < shape->rank; i++) {
        ViewAxis axis = i < rank ? own[i] : (ViewAxis){.block = 1};
        axis.extent = shape->dims[shape->rank - 1 - i];
        add_axis(view, axis);
    }
    if (view->axis_count == 0)
        view->axes[view->axis_count++] = (ViewAxis){1, 1, 1};
}

bool view_is_flat(const View *view) {
    return view->axis_count == 1 && view->first == 0 && view->axes[0].stride == 1 &&
           view->axes[0].block == 1;
}

ViewLine view_line(const View *view, size_t position) {
    ViewLine line = {
        .entry = view->first, .stride = view->axes[0].stride, .block = view->axes[0].block};
    for (int i = 0; i < view->axis_count; i++) {
        const ViewAxis *axis = &view->axes[i];
        size_t index = position;
        if (i + 1 < view->axis_count) {
            index = position % axis->extent;
            position /= axis->extent;
        }
        size_t entry = axis->block == 1 ? index : index / axis->block;
        line.entry += entry * axis->stride;
        if (i == 0) {
            line.length = axis->extent - index;
            line.first_block = axis->block - (index - entry * axis->block);
        }
    }
    if (line.stride == 0)
        line.block = line.first_block = line.length;
    return line;
}

void reader_init(TensorReader *reader, const Tensor *tensor, bool transposed, const Shape *shape) {
    const Quantisation *quantisation = &tensor->quantisation;
    view_init(&reader->data, tensor, NULL, transposed, shape);
    view_init(&reader->zero_point, quantisation->zero_point, quantisation->block, transposed,
              shape);
    view_init(&reader->scale, quantisation->scale, quantisation->block, transposed, shape);
}

DType subtraction_lane(const Tensor *tensor, DType lane) {
    Shift shift = tensor->quantisation.shift;
    if (shift == SHIFT_FLOAT)
        return dtype_fits_fp32(tensor->dtype) ? lane : DTYPE_FP64;
    return shift == SHIFT_WIDE || (shift && !dtype_fits_fp32(tensor->dtype)) ? DTYPE_INT64 : lane;
}
