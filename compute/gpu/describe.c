// Tensors become pointers to their mirrors, and nothing else changes.
#include "compute/gpu/describe.h"

#include "compute/base/checked.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/quick.h"

enum { ROW_ALIGNMENT = 16 };

GpuView describe_view(const View *view) {
    if (!view->tensor)
        return (GpuView){0};
    GpuView described = {.data = mirror_data(view->tensor),
                         .dtype = view->tensor->dtype,
                         .axis_count = view->axis_count,
                         .first = view->first};
    for (int i = 0; i < view->axis_count; i++) {
        described.axes[i].extent = view->axes[i].extent;
        described.axes[i].stride = view->axes[i].stride;
        described.axes[i].block = view->axes[i].block;
    }
    return described;
}

GpuView describe_over(const Tensor *tensor, const Shape *shape) {
    View view;
    view_init(&view, tensor, NULL, false, shape);
    return describe_view(&view);
}

GpuReader describe_reader(const TensorReader *reader, DType lane) {
    const Tensor *tensor = reader->data.tensor;
    return (GpuReader){.data = describe_view(&reader->data),
                       .zero_point = describe_view(&reader->zero_point),
                       .scale = describe_view(&reader->scale),
                       .lane = lane,
                       .difference = tensor ? subtraction_lane(tensor, lane) : lane};
}

GpuReader describe_array(const void *data, DType dtype) {
    return (GpuReader){.data = {data, dtype, 1, 0, {{.stride = 1, .block = 1}}}, .lane = dtype};
}

GpuView describe_tensor(const Tensor *tensor) {
    return describe_array(mirror_data(tensor), tensor ? tensor->dtype : DTYPE_NONE).data;
}

static size_t aligned_stride(DType dtype, size_t columns) {
    return round_up(size_max(columns, 1), ROW_ALIGNMENT * 8 / dtype_bits(dtype));
}

GpuRows aligned_rows_create(DType dtype, size_t count, size_t columns) {
    size_t stride = aligned_stride(dtype, columns);
    return (GpuRows){gpu->alloc(dtype_bytes(dtype, size_mul(count, stride))), dtype, columns,
                     stride};
}

bool reader_has_aligned_rows(const TensorReader *reader, DType dtype, size_t columns) {
    return reader_is_plain(reader) && view_is_flat(&reader->data) &&
           reader->data.tensor->dtype == dtype && aligned_stride(dtype, columns) == columns;
}

GpuRows rows_after(GpuRows rows, size_t count) {
    if (rows.data)
        rows.data = (char *)rows.data + dtype_bytes(rows.dtype, count * rows.stride);
    return rows;
}

void copy_rows(const TensorReader *reader, size_t first, size_t count, GpuRows out, size_t at) {
    GpuRowMap quick = {0};
    if (reader_is_plain(reader) && quick_source(&reader->data, out.columns, &quick.source) &&
        quick_target(rows_after(out, at), first, count, &quick)) {
        quick.first_source_row = (uint32_t)first;
        gpu->move_rows(&quick);
        return;
    }
    gpu->map(&(GpuMap){.first = first * out.columns,
                       .count = count * out.columns,
                       .source = describe_reader(reader, out.dtype),
                       .out = rows_after(out, at),
                       .out_origin = first * out.columns});
}
