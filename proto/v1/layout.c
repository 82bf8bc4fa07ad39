// Decodes straight into the tensor, unless rows are padded, and explains a length that is wrong.
#include "proto/v1/layout.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/tensor/number.h"
#include "proto/base64/base64.h"

// Tensors may share bytes of a tail, but a small body must not make us copy without end.
enum { MAX_TAIL_COPIES = 16, FREE_COPY_BYTES = 1 << 20 };

static size_t layout_bytes(const Layout *layout) {
    return layout->padded ? size_mul(shape_rows(&layout->shape), layout->row_bytes)
                          : dtype_bytes(layout->dtype, shape_count(&layout->shape));
}

// A dtype for which `size` bytes are right, of the same kind if there is one.
static DType fitting_dtype(const Layout *layout, size_t size) {
    DType fitting = DTYPE_NONE;
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_bytes(dtype, shape_count(&layout->shape)) != size)
            continue;
        if (DTYPES[dtype].kind == DTYPES[layout->dtype].kind)
            return dtype;
        if (fitting == DTYPE_NONE)
            fitting = dtype;
    }
    return fitting;
}

static bool refuse(const Field *data, const Layout *layout) {
    const Span *text = field_span(data);
    size_t size;
    if (!base64_measure(text->start, text->end - text->start, field_spell(data).text, &size,
                        data->reader->error))
        return false;
    char remark[80] = "; correct the shape or the dtype";
    DType fitting = fitting_dtype(layout, size);
    if (layout->padded)
        snprintf(remark, sizeof remark, " with row_bytes %zu", layout->row_bytes);
    else if (fitting != DTYPE_NONE)
        snprintf(remark, sizeof remark, "; the data would fit %s, so say that or convert it",
                 dtype_name(fitting));
    return field_fail(data, ERROR_INVALID_DATA, "has %zu bytes, but %s of shape %s needs %zu%s",
                      size, dtype_name(layout->dtype), shape_text(&layout->shape).text,
                      layout_bytes(layout), remark);
}

static bool decode(const Field *data, const Layout *layout, void *bytes) {
    const Span *text = field_span(data);
    return base64_decode(text->start, text->end - text->start, bytes, layout_bytes(layout)) ||
           refuse(data, layout);
}

static void strip_padding(const uint8_t *rows, size_t row_bytes, Tensor *tensor) {
    DType dtype = tensor->dtype;
    size_t count = shape_count(&tensor->shape);
    size_t columns = shape_columns(&tensor->shape);
    bool whole_bytes = columns * dtype_bits(dtype) % 8 == 0;
    for (size_t first = 0; first < count; first += columns, rows += row_bytes) {
        if (whole_bytes)
            memcpy((uint8_t *)tensor->data + dtype_bytes(dtype, first), rows,
                   dtype_bytes(dtype, columns));
        else
            for (size_t column = 0; column < columns; column++)
                code_store(dtype, tensor->data, first + column, code_load(dtype, rows, column));
    }
}

static bool decode_padded(const Field *data, const Layout *layout, Tensor *tensor) {
    uint8_t *rows = memory_alloc(layout_bytes(layout));
    if (!rows)
        return fail_out_of_memory(data->reader->error);
    bool decoded = decode(data, layout, rows);
    if (decoded)
        strip_padding(rows, layout->row_bytes, tensor);
    memory_free(rows);
    return decoded;
}

static bool decode_packed(const Field *data, const Layout *layout, Tensor *tensor) {
    if (!decode(data, layout, tensor->data))
        return false;
    array_mask_spare_bits(tensor);
    return true;
}

Tensor *layout_read_base64(const Field *data, const Layout *layout) {
    const Span *text = field_span(data);
    // A shape alone must not make us allocate.
    if (layout_bytes(layout) > base64_capacity(text->end - text->start)) {
        refuse(data, layout);
        return NULL;
    }
    Tensor *tensor = tensor_create(layout->dtype, &layout->shape, data->reader->error);
    if (tensor && (layout->padded ? decode_padded : decode_packed)(data, layout, tensor))
        return tensor;
    tensor_release(tensor);
    return NULL;
}

static bool find_in_tail(const Field *offset, const Layout *layout, size_t *start) {
    const Source *tail = &offset->reader->tail;
    int64_t value = 0;
    if (!tail->bytes)
        return field_fail(offset, ERROR_INVALID_VALUE,
                          "needs a binary body; give the length of the JSON in the "
                          "header " JSON_LENGTH_HEADER);
    if (!field_read_integer(offset, 0, INT64_MAX, &value))
        return false;
    *start = value;
    return size_add(*start, layout_bytes(layout)) <= tail->size ||
           field_fail(offset, ERROR_INVALID_DATA,
                      "is %zu and %s of shape %s takes %zu bytes%s, but only %zu follow the JSON",
                      *start, dtype_name(layout->dtype), shape_text(&layout->shape).text,
                      layout_bytes(layout), layout->padded ? " with this row_bytes" : "",
                      tail->size);
}

static bool count_copy(const Field *offset, size_t bytes) {
    const JsonReader *reader = offset->reader;
    *reader->tail_copied += bytes;
    return *reader->tail_copied <= MAX_TAIL_COPIES * reader->tail.size + FREE_COPY_BYTES ||
           field_fail(
               offset, ERROR_TOO_LARGE,
               "names bytes that so many tensors share that their copies would be over %d times "
               "the binary data; store them once and use \"ref\"",
               MAX_TAIL_COPIES);
}

Tensor *layout_read_tail(const Field *offset, const Layout *layout) {
    const JsonReader *reader = offset->reader;
    Array array = {.dtype = layout->dtype, .shape = layout->shape};
    if (!find_in_tail(offset, layout, &array.offset))
        return NULL;
    bool has_gaps = layout->padded && size_mul(layout->row_bytes, 8) !=
                                          shape_columns(&array.shape) * dtype_bits(array.dtype);
    if ((has_gaps || array_needs(&array, &reader->tail) || !reader->tail.retain) &&
        !count_copy(offset, array_bytes(&array)))
        return NULL;
    if (!has_gaps)
        return array_load(&array, &reader->tail, reader->error);
    Tensor *tensor = tensor_create(array.dtype, &array.shape, reader->error);
    if (tensor)
        strip_padding((const uint8_t *)reader->tail.bytes + array.offset, layout->row_bytes,
                      tensor);
    return tensor;
}
