// Writes .npy files of version 1, as numpy.save does.
#include "compute/base/checked.h"
#include "proto/files/npy.h"

enum { PREFIX_BYTES = 10, DATA_ALIGNMENT = 64, LONGEST_HEADER = 256 };

char npy_kind(DType dtype) {
    static const char LETTERS[] = {
        [KIND_FLOAT] = 'f', [KIND_SIGNED] = 'i', [KIND_UNSIGNED] = 'u', [KIND_BOOL] = 'b'};
    if (dtype == DTYPE_BF16 || dtype_bits(dtype) < (dtype_is_float(dtype) ? 16 : 8))
        return 0;
    return LETTERS[DTYPES[dtype].kind];
}

void npy_write(Buffer *out, const Tensor *tensor) {
    size_t start = out->size, width = dtype_bytes(tensor->dtype, 1);
    buffer_reserve(out, size_add(tensor_bytes(tensor), LONGEST_HEADER));
    buffer_append(out, NPY_MAGIC "\1\0\0\0", PREFIX_BYTES);
    buffer_printf(out, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  width > 1 ? '<' : '|', npy_kind(tensor->dtype), width);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        buffer_printf(out, axis ? ", %zu" : "%zu", tensor->shape.dims[axis]);
    buffer_append_text(out, tensor->shape.rank == 1 ? ",), }" : "), }");
    buffer_pad(out, ' ', start + round_up(out->size - start + 1, DATA_ALIGNMENT) - 1);
    buffer_append_text(out, "\n");
    if (out->failed)
        return;
    size_t length = out->size - start - PREFIX_BYTES;
    out->bytes[start + PREFIX_BYTES - 2] = (char)length;
    out->bytes[start + PREFIX_BYTES - 1] = (char)(length >> 8);
    buffer_append(out, tensor->data, tensor_bytes(tensor));
}
