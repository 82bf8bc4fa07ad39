// Every view comes down to lines of evenly spaced entries, each repeated some number of times.
#include "compute/cpu/view.h"

#include <string.h>

#include "compute/checked.h"
#include "compute/cpu/convert.h"
#include "compute/number.h"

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

void view_init(View *view, const Kernels *kernels, const Tensor *tensor, const size_t *block,
               bool transposed, const Shape *shape) {
    view->kernels = kernels;
    view->tensor = tensor;
    view->axis_count = 0;
    if (!tensor)
        return;
    ViewAxis own[MAX_RANK]; // innermost first
    int rank = tensor->shape.rank;
    size_t stride = 1;
    for (int i = 0; i < rank; i++) {
        size_t entries = tensor->shape.dims[rank - 1 - i];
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
    return view->axis_count == 1 && view->axes[0].stride == 1 && view->axes[0].block == 1;
}

ViewLine view_line(const View *view, size_t position) {
    ViewLine line = {.stride = view->axes[0].stride, .block = view->axes[0].block};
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

#define GATHER(Type)                                                                               \
    for (size_t i = 0; i < count; i++)                                                             \
    ((Type *)gathered.bytes)[i] = ((const Type *)tensor->data)[line->entry + i * line->stride]

static void copy_entries(const View *view, const ViewLine *line, size_t count, DType dtype,
                         void *out) {
    const Tensor *tensor = view->tensor;
    DType own = tensor->dtype;
    if (line->stride == 1 || count == 1) {
        convert(view->kernels, dtype, out, own, tensor->data, line->entry, count);
        return;
    }
    RunBuffer gathered;
    switch (dtype_bits(own)) {
    case 64: GATHER(uint64_t); break;
    case 32: GATHER(uint32_t); break;
    case 16: GATHER(uint16_t); break;
    case 8: GATHER(uint8_t); break;
    default:
        for (size_t i = 0; i < count; i++)
            gathered.bytes[i] = (uint8_t)code_to_integer(
                own, code_load(own, tensor->data, line->entry + i * line->stride));
    }
    convert(view->kernels, dtype, out, whole_byte_dtype(own), gathered.bytes, 0, count);
}

static void copy_blocks(const View *view, const ViewLine *line, size_t count, DType dtype,
                        uint8_t *out) {
    size_t size = dtype_bits(dtype) / 8, head = size_min(line->first_block, count);
    size_t whole = 0, tail = 0;
    if (head < count) {
        whole = (count - head) / line->block;
        tail = (count - head) % line->block;
    }
    RunBuffer entries;
    copy_entries(view, line, 1 + whole + (tail > 0), dtype, entries.bytes);
    const ConvertKernels *kernels = &view->kernels->convert;
    kernels->repeat(out, entries.bytes, size, 1, head);
    if (head < count) {
        kernels->repeat(out + head * size, entries.bytes + size, size, whole, line->block);
        kernels->repeat(out + (count - tail) * size, entries.bytes + (1 + whole) * size, size,
                        tail > 0, tail);
    }
}

void view_copy(const View *view, size_t position, size_t count, DType dtype, void *buffer) {
    for (size_t done = 0, length; done < count; done += length) {
        ViewLine line = view_line(view, position + done);
        length = size_min(line.length, count - done);
        if (line.block == 1)
            copy_entries(view, &line, length, dtype, element_at(buffer, dtype, done));
        else
            copy_blocks(view, &line, length, dtype, element_at(buffer, dtype, done));
    }
}

void view_copy_rows(const View *view, Rows rows, DType dtype, uint8_t *buffers) {
    const Tensor *tensor = view->tensor;
    bool is_flat = view_is_flat(view);
    for (size_t i = 0; i < rows.rows; i++, rows.position += rows.step, buffers += ROW_STRIDE) {
        if (is_flat)
            convert(view->kernels, dtype, buffers, tensor->dtype, tensor->data, rows.position,
                    rows.count);
        else
            view_copy(view, rows.position, rows.count, dtype, buffers);
    }
}

const void *view_read(const View *view, size_t position, size_t count, DType dtype, void *buffer) {
    if (dtype == view->tensor->dtype && view->axes[0].stride == 1 && view->axes[0].block == 1) {
        ViewLine line = view_line(view, position);
        if (line.length >= count)
            return element_at(view->tensor->data, dtype, line.entry);
    }
    view_copy(view, position, count, dtype, buffer);
    return buffer;
}

void view_prefetch(const View *view, size_t position, size_t count) {
    size_t bits = dtype_bits(view->tensor->dtype);
    for (size_t at = position * bits / 8; at < (position + count) * bits / 8; at += CACHE_LINE)
        __builtin_prefetch((const char *)view->tensor->data + at, 0, 2);
}

void reader_init(Reader *reader, const Kernels *kernels, const Tensor *tensor, bool transposed,
                 const Shape *shape) {
    const Quantisation *quantisation = &tensor->quantisation;
    view_init(&reader->data, kernels, tensor, NULL, transposed, shape);
    view_init(&reader->zero_point, kernels, quantisation->zero_point, quantisation->block,
              transposed, shape);
    view_init(&reader->scale, kernels, quantisation->scale, quantisation->block, transposed, shape);
}

DType subtraction_lane(const Tensor *tensor, DType lane) {
    Shift shift = tensor->quantisation.shift;
    if (shift == SHIFT_FLOAT)
        return dtype_fits_fp32(tensor->dtype) ? lane : DTYPE_FP64;
    return shift == SHIFT_WIDE || (shift && !dtype_fits_fp32(tensor->dtype)) ? DTYPE_INT64 : lane;
}

static bool is_64_bit(const Tensor *tensor) {
    return tensor && dtype_bits(tensor->dtype) == 64;
}

static __int128 widen(const View *view, uint64_t bits) {
    return view->tensor->dtype == DTYPE_UINT64 ? (__int128)bits : (int64_t)bits;
}

// Differences of 64-bit integers need 66 bits. They replace `values`, as fp64.
static void subtract_widely(const Reader *reader, void *values, const uint64_t *zeros,
                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        __int128 difference = widen(&reader->data, code_load(DTYPE_INT64, values, i)) -
                              widen(&reader->zero_point, zeros[i]);
        code_store(DTYPE_FP64, values, i, code_from_double(DTYPE_FP64, (double)difference));
    }
}

static void dequantise(const Reader *reader, size_t position, size_t count, DType lane, void *out) {
    const Kernels *kernels = reader->data.kernels;
    RunBuffer differences, parameters;
    DType exact = subtraction_lane(reader->data.tensor, lane);
    void *values = exact == lane ? out : differences.bytes;
    view_copy(&reader->data, position, count, exact, values);
    if (reader->zero_point.tensor) {
        const void *zeros =
            view_read(&reader->zero_point, position, count, exact, parameters.bytes);
        if (exact == DTYPE_INT64 && dtype_is_float(lane) &&
            (is_64_bit(reader->data.tensor) || is_64_bit(reader->zero_point.tensor))) {
            subtract_widely(reader, values, zeros, count);
            exact = DTYPE_FP64;
        } else {
            kernels->lanes[exact]->binary(OP_SUB, values, values, zeros, count);
        }
    }
    if (values != out)
        convert(kernels, lane, out, exact, values, 0, count);
    if (reader->scale.tensor)
        kernels->lanes[lane]->binary(
            OP_MUL, out, out, view_read(&reader->scale, position, count, lane, parameters.bytes),
            count);
}

void reader_copy(const Reader *reader, size_t position, size_t count, DType dtype, void *buffer) {
    if (reader_is_plain(reader))
        view_copy(&reader->data, position, count, dtype, buffer);
    else
        dequantise(reader, position, count, dtype, buffer);
}

const void *reader_read(const Reader *reader, size_t position, size_t count, DType dtype,
                        void *buffer) {
    if (reader_is_plain(reader))
        return view_read(&reader->data, position, count, dtype, buffer);
    dequantise(reader, position, count, dtype, buffer);
    return buffer;
}

void reader_copy_rows(const Reader *reader, Rows rows, DType dtype, uint8_t *buffers) {
    if (reader_is_plain(reader)) {
        view_copy_rows(&reader->data, rows, dtype, buffers);
        return;
    }
    for (size_t i = 0; i < rows.rows; i++)
        dequantise(reader, rows.position + i * rows.step, rows.count, dtype,
                   buffers + i * ROW_STRIDE);
}
