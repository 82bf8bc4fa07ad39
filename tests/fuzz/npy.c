// Reads a whole .npy file, or one made from "HEADER@DATA". Each value must come from where numpy
// keeps it, and the tensor must read back from the file that gemmd writes for it.
#include "proto/files/npy.h"
#include "proto/files/sniff.h"
#include "tests/fuzz/support.h"

static size_t stored_index(const Array *array, size_t index) {
    if (!array->column_major)
        return index;
    size_t stored = 0;
    for (int axis = array->shape.rank - 1; axis >= 0; axis--) {
        stored = stored * array->shape.dims[axis] + index % array->shape.dims[axis];
        index /= array->shape.dims[axis];
    }
    return stored;
}

// NULL if the file is refused.
static Tensor *load(const Source *file) {
    Error error = {0};
    FileFormat format;
    Array array;
    bool known = accepted(sniff_format(file->bytes, file->size, &format, &error), &error);
    if (!accepted(npy_read(file, &array, &error), &error))
        return NULL;
    require(known && format == FILE_NPY && array.offset + array_bytes(&array) == file->size);
    Tensor *tensor = array_load(&array, file, &error);
    require(tensor);
    size_t width = dtype_bytes(array.dtype, 1);
    for (size_t at = 0; at < tensor_bytes(tensor); at++) {
        const char *value = file->bytes + array.offset + stored_index(&array, at / width) * width;
        size_t byte = array.big_endian ? width - 1 - at % width : at % width;
        require(((const char *)tensor->data)[at] == value[byte]);
    }
    return tensor;
}

void fuzz_one(const Source *input) {
    Buffer out = {0};
    Source header, data;
    if (split_input(input, &header, &data)) {
        buffer_append(&out, NPY_MAGIC "\2", sizeof NPY_MAGIC + 1);
        buffer_append(&out, &(uint32_t){header.size}, sizeof(uint32_t));
    }
    buffer_append(&out, header.bytes, header.size);
    buffer_append(&out, data.bytes, data.size);
    Source file = take_source(&out);
    Tensor *tensor = load(&file);
    free_source(file);
    if (!tensor)
        return;

    npy_write(&out, tensor);
    file = take_source(&out);
    Tensor *copy = load(&file);
    require(same_tensor(tensor, copy));
    tensor_release(copy);
    tensor_release(tensor);
    free_source(file);
}
