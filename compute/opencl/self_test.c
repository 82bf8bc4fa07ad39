// The sizes end inside a tile, a chunk and a block, and every code differs from its neighbours.
#include "compute/opencl/self_test.h"

#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/opencl/faults.h"
#include "compute/opencl/memory.h"
#include "compute/opencl/variants.h"
#include "compute/tensor/number.h"

enum { ROWS = 19, COLUMNS = 21, DEPTH = 75, STRIDE = 80, BLOCK = 64, BLOCKS = 2 };

// Each row reaches 127, so that rounding it to int8 changes nothing.
static int a_at(size_t row, size_t k) {
    return k == row ? INT8_MAX : (int)((row * 37 + k * k * 11) % 255) - INT8_MAX;
}

static int code_at(size_t column, size_t k, unsigned bits) {
    return (int)((column * 5 + k * 3 + k / 7 + k * k / 5) % (1U << bits));
}

static int scale_at(size_t column, size_t block) {
    return (int)(1 + (column + block) % 2);
}

static int zero_point_at(size_t column, size_t block) {
    return (int)((column + 2 * block) % 3);
}

typedef struct {
    const GpuDevice *table;
    const Specialty *specialty;
    uint64_t host[COLUMNS * STRIDE];
} Trial;

static int weight_at(size_t column, size_t k) {
    return code_at(column, k, 7) - 64;
}

static void *send_table(Trial *trial, DType dtype, size_t rows, size_t stride,
                        int (*value_at)(size_t, size_t)) {
    for (size_t i = 0; i < rows * stride; i++) {
        int value = value_at ? value_at(i / stride, i % stride)
                             : code_at(i / stride, i % stride, dtype_bits(dtype));
        code_store(dtype, trial->host, i, code_from_double(dtype, value));
    }
    void *block = trial->table->alloc(dtype_bytes(dtype, rows * stride));
    trial->table->send(block, trial->host, dtype_bytes(dtype, rows * stride));
    return block;
}

static void *send_codes(Trial *trial, const GpuCodes *codes) {
    void *parts[] = {send_table(trial, codes->dtype, COLUMNS, STRIDE, NULL),
                     send_table(trial, DTYPE_FP32, COLUMNS, BLOCKS, scale_at),
                     send_table(trial, DTYPE_FP32, COLUMNS, BLOCKS, zero_point_at)};
    void *shuffled = trial->table->shuffle_codes(codes, (GpuStrided){parts[0], {STRIDE, 1}},
                                                 (GpuStrided){parts[1], {BLOCKS, 1}},
                                                 (GpuStrided){parts[2], {BLOCKS, 1}});
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        trial->table->free(parts[i]);
    return shuffled;
}

static int expected_at(const Trial *trial, size_t row, size_t column) {
    unsigned bits = trial->specialty->bits;
    int sum = 0;
    for (size_t k = 0; k < DEPTH; k++)
        sum +=
            a_at(row, k) * (bits ? (code_at(column, k, bits) - zero_point_at(column, k / BLOCK)) *
                                       scale_at(column, k / BLOCK)
                                 : weight_at(column, k));
    return sum;
}

static bool is_right(Trial *trial, const GpuProduct *product) {
    const GpuRows *out = &product->out;
    size_t count = product->rows * COLUMNS, bytes = dtype_bytes(out->dtype, count);
    trial->table->fill(out->data, bytes, UINT8_MAX);
    trial->table->multiply(product);
    bool is_right =
        !opencl_has_fault() &&
        opencl_check(cl.EnqueueReadBuffer(cl.queue, heap_of(out->data), CL_TRUE,
                                          offset_of(out->data), bytes, trial->host, 0, NULL, NULL));
    for (size_t i = 0; is_right && i < count; i++)
        is_right = code_to_double(out->dtype, code_load(out->dtype, trial->host, i)) ==
                   expected_at(trial, i / COLUMNS, i % COLUMNS);
    return is_right;
}

static bool passes(const GpuDevice *table, const Specialty *specialty, Error *error) {
    static const DType OPERANDS[] = {DTYPE_FP32, DTYPE_FP64, DTYPE_INT8, DTYPE_INT64};
    static const DType SUMS[] = {DTYPE_FP32, DTYPE_FP64, DTYPE_INT32, DTYPE_INT64};
    static const DType CODES[] = {[2] = DTYPE_UINT2, [4] = DTYPE_UINT4, [8] = DTYPE_UINT8};
    DType dtype = specialty->row_dtype ? specialty->row_dtype : OPERANDS[specialty->family];
    Trial trial = {table, specialty, {0}};
    GpuCodes codes = {CODES[specialty->bits], COLUMNS, DEPTH, BLOCK};
    GpuProduct product = {
        .a = {send_table(&trial, dtype, ROWS, STRIDE, a_at), dtype, DEPTH, STRIDE},
        .b = {codes.dtype ? send_codes(&trial, &codes)
                          : send_table(&trial, dtype, COLUMNS, STRIDE, weight_at),
              dtype, DEPTH, STRIDE},
        .out = {table->alloc(sizeof trial.host), SUMS[specialty->family], COLUMNS, COLUMNS},
        .matrices = 1,
        .codes = codes.dtype ? &codes : NULL,
        .may_round_rows = true};
    bool has_passed = true;
    for (const size_t *rows = (const size_t[]){1, 5, ROWS, 0}; *rows && has_passed; rows++) {
        product.rows = *rows;
        has_passed = is_right(&trial, &product);
    }
    table->free(product.a.data);
    table->free(product.b.data);
    table->free(product.out.data);
    const char *cause = opencl_take_fault().cause;
    return has_passed || fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                              "the self-test of %zu %s rows by %s fails on %.60s: %s", product.rows,
                              dtype_name(dtype), dtype_name(codes.dtype ? codes.dtype : dtype),
                              cl.traits.name, cause ? cause : "a sum is wrong");
}

bool self_test(const GpuDevice *table, int body, Error *error) {
    Specialty all[MAX_GENERAL_VARIANTS];
    for (size_t i = 0, count = specialties_of(body, all); i < count; i++)
        if (!passes(table, &all[i], error))
            return false;
    return true;
}
