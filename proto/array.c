// Lends an array's bytes to a tensor, or copies them into row-major, little-endian order.
#include "proto/array.h"

#include <string.h>

#include "compute/base/checked.h"

// The side of a square whose source and destination both stay in the first-level cache.
enum { TILE = 32 };

size_t array_bytes(const Array *array) {
    return dtype_bytes(array->dtype, shape_count(&array->shape));
}

static size_t value_width(DType dtype) {
    return dtype_bytes(dtype, 1);
}

static uint8_t spare_bits(DType dtype, const Shape *shape) {
    size_t used = shape_count(shape) * dtype_bits(dtype) % 8;
    return used ? (uint8_t)(0xFF << used) : 0;
}

void array_mask_spare_bits(Tensor *tensor) {
    uint8_t spare = spare_bits(tensor->dtype, &tensor->shape);
    if (spare)
        ((uint8_t *)tensor->data)[tensor_bytes(tensor) - 1] &= ~spare;
}

static Shape without_ones(const Shape *shape) {
    Shape kept = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            kept.dims[kept.rank++] = shape->dims[axis];
    return kept;
}

unsigned array_needs(const Array *array, const Source *source) {
    const char *data = source->bytes + array->offset;
    size_t width = value_width(array->dtype), bytes = array_bytes(array);
    unsigned needs = (uintptr_t)data % width ? NEEDS_ALIGNING : 0;
    if (bytes == 0)
        return needs;
    if (array->big_endian && width > 1)
        needs |= NEEDS_SWAPPING;
    if (array->column_major && without_ones(&array->shape).rank > 1)
        needs |= NEEDS_TRANSPOSING;
    if (data[bytes - 1] & spare_bits(array->dtype, &array->shape))
        needs |= NEEDS_MASKING;
    return needs;
}

// Fills `count` adjacent values from ones that lie `stride` bytes apart.
__attribute__((always_inline)) static inline void
gather_as(char *to, const char *from, size_t count, size_t stride, size_t width, bool swap) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        memcpy(&value, from + i * stride, width);
        value = swap ? __builtin_bswap64(value) >> (64 - 8 * width) : value;
        memcpy(to + i * width, &value, width);
    }
}

// A constant width makes each copy one instruction.
static void gather(char *to, const char *from, size_t count, size_t stride, size_t width,
                   bool swap) {
    switch (width) {
    case 1: gather_as(to, from, count, stride, 1, false); break;
    case 2: gather_as(to, from, count, stride, 2, swap); break;
    case 4: gather_as(to, from, count, stride, 4, swap); break;
    default: gather_as(to, from, count, stride, 8, swap);
    }
}

// The column-major place of what has the row-major place `index` among the inner axes.
static size_t mirror_inner_index(const Shape *shape, size_t index) {
    size_t mirrored = 0;
    for (int axis = shape->rank - 2; axis > 0; axis--) {
        mirrored = mirrored * shape->dims[axis] + index % shape->dims[axis];
        index /= shape->dims[axis];
    }
    return mirrored;
}

// The first axis is adjacent in the source and the last in the result, so tiles span those two.
static void transpose(char *to, const char *from, const Shape *shape, size_t width, bool swap) {
    size_t rows = shape->dims[0], columns = shape_columns(shape);
    size_t planes = shape_rows(shape) / rows, stride = planes * rows * width;
    for (size_t top = 0; top < rows; top += TILE) {
        for (size_t plane = 0; plane < planes; plane++) {
            const char *origin = from + mirror_inner_index(shape, plane) * rows * width;
            for (size_t left = 0; left < columns; left += TILE)
                for (size_t row = top; row < size_min(top + TILE, rows); row++)
                    gather(to + ((row * planes + plane) * columns + left) * width,
                           origin + left * stride + row * width, size_min(TILE, columns - left),
                           stride, width, swap);
        }
    }
}

Tensor *array_load(const Array *array, const Source *source, Error *error) {
    const char *data = source->bytes + array->offset;
    unsigned needs = array_needs(array, source);
    if (!needs && source->retain) {
        source->retain(source->owner);
        return tensor_wrap(array->dtype, &array->shape, (void *)data, source->release,
                           source->owner, error);
    }
    Tensor *tensor = tensor_create(array->dtype, &array->shape, error);
    if (!tensor)
        return NULL;
    size_t width = value_width(array->dtype);
    Shape shape = without_ones(&array->shape);
    if (needs & NEEDS_TRANSPOSING)
        transpose(tensor->data, data, &shape, width, needs & NEEDS_SWAPPING);
    else if (needs & NEEDS_SWAPPING)
        gather(tensor->data, data, shape_count(&shape), width, width, true);
    else
        memcpy(tensor->data, data, array_bytes(array));
    array_mask_spare_bits(tensor);
    return tensor;
}
