// Copies a view a line at a time, converting as it goes.
#include "compute/cpu/read.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"
#include "compute/tensor/number.h"

#define GATHER(Type)                                                                               \
    for (size_t i = 0; i < count; i++)                                                             \
    ((Type *)gathered.bytes)[i] = ((const Type *)tensor->data)[entry + i * stride]

void entries_copy(const Kernels *kernels, const Tensor *tensor, size_t entry, size_t stride,
                  size_t count, DType dtype, void *buffer) {
    DType own = tensor->dtype;
    if (stride == 1 || count == 1) {
        convert(kernels, dtype, buffer, own, tensor->data, entry, count);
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
            gathered.bytes[i] = (uint8_t)code_convert(
                whole_byte_dtype(own), own, code_load(own, tensor->data, entry + i * stride));
    }
    convert(kernels, dtype, buffer, whole_byte_dtype(own), gathered.bytes, 0, count);
}

const void *entries_read(const Kernels *kernels, const Tensor *tensor, size_t entry, size_t stride,
                         size_t count, DType dtype, void *buffer) {
    if (stride == 1 && dtype == tensor->dtype)
        return element_at(tensor->data, dtype, entry);
    entries_copy(kernels, tensor, entry, stride, count, dtype, buffer);
    return buffer;
}

static void copy_blocks(const Kernels *kernels, const View *view, const ViewLine *line,
                        size_t count, DType dtype, uint8_t *out) {
    size_t size = dtype_bits(dtype) / 8, head = size_min(line->first_block, count);
    size_t whole = 0, tail = 0;
    if (head < count) {
        whole = (count - head) / line->block;
        tail = (count - head) % line->block;
    }
    RunBuffer entries;
    entries_copy(kernels, view->tensor, line->entry, line->stride, 1 + whole + (tail > 0), dtype,
                 entries.bytes);
    kernels->convert.repeat(out, entries.bytes, size, 1, head);
    if (head < count) {
        kernels->convert.repeat(out + head * size, entries.bytes + size, size, whole, line->block);
        kernels->convert.repeat(out + (count - tail) * size, entries.bytes + (1 + whole) * size,
                                size, tail > 0, tail);
    }
}

void view_copy(const Kernels *kernels, const View *view, size_t position, size_t count, DType dtype,
               void *buffer) {
    for (size_t done = 0, length; done < count; done += length) {
        ViewLine line = view_line(view, position + done);
        length = size_min(line.length, count - done);
        if (line.block == 1)
            entries_copy(kernels, view->tensor, line.entry, line.stride, length, dtype,
                         element_at(buffer, dtype, done));
        else
            copy_blocks(kernels, view, &line, length, dtype, element_at(buffer, dtype, done));
    }
}

// Whether each row is whole inner axes, and so lies in memory as every other does.
static bool rows_are_alike(const View *view, Rows rows) {
    size_t positions = 1, step = rows.step;
    for (int i = 0; i < view->axis_count && positions < step; i++)
        positions *= view->axes[i].block == 1 ? view->axes[i].extent : 0;
    return positions == step && step > 0 && view->axes[0].stride == 1 &&
           rows.position % step + rows.count <= step;
}

// For the patches of a convolution. Finding a line takes a division for each axis, so that is done
// for the first row and for the start of the others.
static void copy_alike_rows(const View *view, Rows rows, size_t size, uint8_t *buffers) {
    const uint8_t *data = view->tensor->data;
    size_t starts[PANEL];
    for (size_t i = 0; i < rows.rows; i++)
        starts[i] = view_line(view, rows.position + i * rows.step).entry;
    for (size_t done = 0, length; done < rows.count; done += length) {
        ViewLine line = view_line(view, rows.position + done);
        length = size_min(line.length, rows.count - done);
        for (size_t i = 0; i < rows.rows; i++)
            memcpy(buffers + i * ROW_STRIDE + done * size,
                   data + (starts[i] + line.entry - starts[0]) * size, length * size);
    }
}

void view_copy_rows(const Kernels *kernels, const View *view, Rows rows, DType dtype,
                    uint8_t *buffers) {
    const Tensor *tensor = view->tensor;
    bool is_flat = view_is_flat(view);
    if (is_flat && dtype == tensor->dtype && dtype != DTYPE_BOOL) {
        size_t size = dtype_bits(dtype) / 8;
        const uint8_t *row = element_at(tensor->data, dtype, rows.position);
        for (size_t i = 0; i < rows.rows; i++)
            memcpy(buffers + i * ROW_STRIDE, row + i * rows.step * size, rows.count * size);
        return;
    }
    if (dtype == tensor->dtype && dtype != DTYPE_BOOL && rows.rows > 1 && rows.rows <= PANEL &&
        rows_are_alike(view, rows)) {
        copy_alike_rows(view, rows, dtype_bits(dtype) / 8, buffers);
        return;
    }
    Converter direct = is_flat ? kernels->convert.direct[dtype][tensor->dtype] : NULL;
    size_t size = dtype_bits(tensor->dtype) / 8;
    for (size_t i = 0; i < rows.rows; i++, rows.position += rows.step, buffers += ROW_STRIDE) {
        if (direct)
            direct(buffers, (const uint8_t *)tensor->data + rows.position * size, rows.count);
        else
            view_copy(kernels, view, rows.position, rows.count, dtype, buffers);
    }
}

const void *view_read(const Kernels *kernels, const View *view, size_t position, size_t count,
                      DType dtype, void *buffer) {
    if (dtype == view->tensor->dtype && view->axes[0].stride == 1 && view->axes[0].block == 1) {
        ViewLine line = view_line(view, position);
        if (line.length >= count)
            return element_at(view->tensor->data, dtype, line.entry);
    }
    view_copy(kernels, view, position, count, dtype, buffer);
    return buffer;
}

void view_prefetch(const View *view, size_t position, size_t count) {
    size_t bits = dtype_bits(view->tensor->dtype);
    for (size_t at = position * bits / 8; at < (position + count) * bits / 8; at += CACHE_LINE)
        __builtin_prefetch((const char *)view->tensor->data + at, 0, 2);
}

static bool is_64_bit(const Tensor *tensor) {
    return tensor && dtype_bits(tensor->dtype) == 64;
}

static __int128 widen(const View *view, uint64_t bits) {
    return view->tensor->dtype == DTYPE_UINT64 ? (__int128)bits : (int64_t)bits;
}

// Differences of 64-bit integers need 66 bits. They replace `values`, as fp64.
static void subtract_widely(const TensorReader *reader, void *values, const uint64_t *zeros,
                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        __int128 difference = widen(&reader->data, code_load(DTYPE_INT64, values, i)) -
                              widen(&reader->zero_point, zeros[i]);
        code_store(DTYPE_FP64, values, i, code_from_double(DTYPE_FP64, (double)difference));
    }
}

static void dequantise(const Kernels *kernels, const TensorReader *reader, size_t position,
                       size_t count, DType lane, void *out) {
    RunBuffer differences, parameters;
    DType exact = subtraction_lane(reader->data.tensor, lane);
    void *values = exact == lane ? out : differences.bytes;
    view_copy(kernels, &reader->data, position, count, exact, values);
    if (reader->zero_point.tensor) {
        const void *zeros =
            view_read(kernels, &reader->zero_point, position, count, exact, parameters.bytes);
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
            OP_MUL, out, out,
            view_read(kernels, &reader->scale, position, count, lane, parameters.bytes), count);
}

void reader_copy(const Kernels *kernels, const TensorReader *reader, size_t position, size_t count,
                 DType dtype, void *buffer) {
    if (reader_is_plain(reader))
        view_copy(kernels, &reader->data, position, count, dtype, buffer);
    else
        dequantise(kernels, reader, position, count, dtype, buffer);
}

const void *reader_read(const Kernels *kernels, const TensorReader *reader, size_t position,
                        size_t count, DType dtype, void *buffer) {
    if (reader_is_plain(reader))
        return view_read(kernels, &reader->data, position, count, dtype, buffer);
    dequantise(kernels, reader, position, count, dtype, buffer);
    return buffer;
}

void reader_copy_rows(const Kernels *kernels, const TensorReader *reader, Rows rows, DType dtype,
                      uint8_t *buffers) {
    if (reader_is_plain(reader)) {
        view_copy_rows(kernels, &reader->data, rows, dtype, buffers);
        return;
    }
    for (size_t i = 0; i < rows.rows; i++)
        dequantise(kernels, reader, rows.position + i * rows.step, rows.count, dtype,
                   buffers + i * ROW_STRIDE);
}
