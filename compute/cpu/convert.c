// Pairs without a kernel of their own go through a dtype that loses nothing on the way.
#include "compute/cpu/convert.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/work.h"
#include "compute/tensor/number.h"

static void convert_singly(DType to, void *out, DType from, const void *data, size_t first,
                           size_t count) {
    for (size_t i = 0; i < count; i++)
        code_store(to, out, i, code_convert(to, from, code_load(from, data, first + i)));
}

static void unpack(const Kernels *kernels, uint8_t *out, DType from, const uint8_t *data,
                   size_t first, size_t count) {
    size_t per_byte = 8 / dtype_bits(from);
    size_t head = size_min(count, -first % per_byte), bytes = (count - head) / per_byte;
    size_t done = head + bytes * per_byte;
    convert_singly(whole_byte_dtype(from), out, from, data, first, head);
    kernels->convert.unpack(from, out + head, data + (first + head) / per_byte, bytes);
    convert_singly(whole_byte_dtype(from), out + done, from, data, first + done, count - done);
}

// `values` has room to be padded to a whole byte.
static void pack(const Kernels *kernels, DType to, void *out, uint8_t *values, size_t count,
                 bool clamps) {
    size_t bytes = dtype_bytes(to, count);
    memset(values + count, 0, bytes * 8 / dtype_bits(to) - count);
    kernels->convert.pack(to, out, values, bytes, clamps);
}

static bool is_small_integer(DType dtype) {
    return dtype_bits(dtype) < 8 && !dtype_is_float(dtype);
}

static DType hub_between(DType to, DType from) {
    if (dtype_bits(from) < 8)
        return whole_byte_dtype(from);
    if (is_small_integer(to))
        return DTYPE_INT8;
    if (!dtype_is_float(from) && !dtype_is_float(to))
        return DTYPE_INT64;
    if (dtype_fits_fp32(from) || from == DTYPE_FP64)
        return DTYPE_FP32;
    return dtype_bits(from) < 64 ? DTYPE_FP64 : DTYPE_NONE;
}

// At most RUN values. Each call is a step nearer to a direct kernel, so it nests five deep at most.
static void convert_by_hub(const Kernels *kernels, DType to, void *out, DType from,
                           const void *data, size_t first, size_t count) {
    DType hub = hub_between(to, from);
    RunBuffer between;
    if (!hub) {
        convert_singly(to, out, from, data, first, count);
        return;
    }
    if (from == DTYPE_FP64 && hub == DTYPE_FP32)
        kernels->convert.fp64_to_odd_fp32(between.bytes, element_at(data, from, first), count);
    else
        convert(kernels, hub, between.bytes, from, data, first, count);
    if (is_small_integer(to) && !dtype_is_float(hub))
        pack(kernels, to, out, between.bytes, count, dtype_is_float(from));
    else
        convert(kernels, to, out, hub, between.bytes, 0, count);
}

void convert(const Kernels *kernels, DType to, void *out, DType from, const void *data,
             size_t first, size_t count) {
    Converter direct = kernels->convert.direct[to][from];
    if (direct) {
        direct(out, element_at(data, from, first), count);
    } else if (to == from && dtype_bits(to) >= 8 && to != DTYPE_BOOL) {
        memcpy(out, element_at(data, from, first), count * (dtype_bits(to) / 8));
    } else if (dtype_bits(from) < 8 && to == whole_byte_dtype(from)) {
        unpack(kernels, out, from, data, first, count);
    } else {
        for (size_t done = 0; done < count; done += RUN)
            convert_by_hub(kernels, to, (uint8_t *)out + dtype_bytes(to, done), from, data,
                           first + done, size_min(RUN, count - done));
    }
}

// Values that fill only part of a byte.
static void store_shared(DType to, uint8_t *out, size_t position, DType from, const void *values,
                         size_t first, size_t count) {
    unsigned bits = dtype_bits(to);
    for (size_t i = first; i < first + count; i++) {
        atomic_uchar *byte = (atomic_uchar *)&out[(position + i) * bits / 8];
        unsigned shift = (position + i) * bits % 8;
        uint64_t code = code_convert(to, from, code_load(from, values, i));
        atomic_fetch_and_explicit(byte, ~(((1U << bits) - 1) << shift), memory_order_relaxed);
        atomic_fetch_or_explicit(byte, code << shift, memory_order_relaxed);
    }
}

void convert_into(const Kernels *kernels, DType to, void *out, size_t position, DType from,
                  const void *values, size_t count) {
    if (dtype_bits(to) >= 8) {
        convert(kernels, to, element_at(out, to, position), from, values, 0, count);
        return;
    }
    size_t per_byte = 8 / dtype_bits(to);
    size_t head = size_min(count, -position % per_byte), tail = (count - head) % per_byte;
    store_shared(to, out, position, from, values, 0, head);
    convert(kernels, to, (uint8_t *)out + (position + head) / per_byte, from, values, head,
            count - head - tail);
    store_shared(to, out, position, from, values, count - tail, tail);
}
