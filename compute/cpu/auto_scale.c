// Threads raise each entry's reach atomically. A maximum is exact, so their order does not matter.
#include "compute/cpu/auto_scale.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/cpu/convert.h"
#include "compute/tensor/number.h"

// Floats from 0 up are ordered as their bits are, and NaN comes after them all.
static void raise_reach(atomic_uint *reach, double value) {
    if (value <= 0)
        return;
    unsigned bits = (unsigned)code_from_double(DTYPE_FP32, fabs(value));
    unsigned seen = atomic_load_explicit(reach, memory_order_relaxed);
    while (bits > seen && !atomic_compare_exchange_weak(reach, &seen, bits))
        continue;
}

static void measure(void *context, size_t position, size_t count, DType dtype, const void *values,
                    Scratch *scratch) {
    AutoScale *scaler = context;
    const Kernels *kernels = scaler->measurer.kernels;
    float *floats = (float *)scratch->operand.bytes;
    convert(kernels, DTYPE_FP32, floats, dtype, values, 0, count);
    for (size_t done = 0; done < count;) {
        ViewLine line = view_line(&scaler->entries, position + done);
        size_t end = size_min(count, done + line.length), block = line.first_block;
        for (; done < end; line.entry += line.stride, block = line.block) {
            size_t length = size_min(block, end - done);
            double bounds[2] = {floats[done], floats[done]};
            if (length > 1)
                kernels->lanes[DTYPE_FP32]->range(floats + done, length, bounds);
            raise_reach(&scaler->reach[line.entry][0], -bounds[0]);
            raise_reach(&scaler->reach[line.entry][1], bounds[1]);
            done += length;
        }
    }
}

bool auto_scale_measure(AutoScale *scaler, const Kernels *kernels, const Tensor *source,
                        const Step *step, Tensor *target, Work *work, Error *error) {
    Shape shape = quantisation_automatic_shape(&step->to.quantisation, &target->shape);
    Quantisation *quantisation = &target->quantisation;
    quantisation->shift = step->result.shift;
    quantisation->scale = tensor_create(DTYPE_FP32, &shape, error);
    if (quantisation->shift)
        quantisation->zero_point = tensor_create(target->dtype, &shape, error);
    scaler->reach = memory_alloc_zeroed(size_mul(shape_count(&shape), sizeof *scaler->reach));
    if (!quantisation->scale || (quantisation->shift && !quantisation->zero_point) ||
        !scaler->reach)
        return fail_out_of_memory(error);
    scaler->target = target;
    scaler->measurer =
        (Epilogue){.kernels = kernels, .chain.shape = target->shape, .sink = {measure, scaler}};
    view_init(&scaler->entries, quantisation->scale, quantisation->block, false, &target->shape);
    *work = map_begin(&scaler->map, source, step, &scaler->measurer);
    return true;
}

static float scale_for(float below, float above, double largest, bool shifted) {
    float span = shifted ? below + above : fmaxf(below, above);
    // In fp32 as ONNX has it, unless the span itself overflows.
    float scale = (float)((isinf(span) ? (double)below + above : span) / largest);
    return isnormal(scale) ? scale : 1;
}

// A task is RUN entries, so that no two share a byte of sub-byte zero points.
static void derive(void *context, size_t task, Scratch *scratch) {
    (void)scratch;
    AutoScale *scaler = context;
    Tensor *scales = scaler->target->quantisation.scale;
    Tensor *zeros = scaler->target->quantisation.zero_point;
    DType dtype = scaler->target->dtype;
    double largest = dtype_largest(dtype);
    size_t end = size_min(shape_count(&scales->shape), (task + 1) * RUN);
    for (size_t i = task * RUN; i < end; i++) {
        float below = (float)code_to_double(DTYPE_FP32, scaler->reach[i][0]);
        float above = (float)code_to_double(DTYPE_FP32, scaler->reach[i][1]);
        if (!isfinite(below) || !isfinite(above))
            scaler->saw_non_finite = true;
        float scale = ((float *)scales->data)[i] = scale_for(below, above, largest, zeros);
        if (zeros)
            code_store(dtype, zeros->data, i, code_from_double(dtype, rintf(below / scale)));
    }
}

Work auto_scale_derive(AutoScale *scaler) {
    size_t entries = shape_count(&scaler->target->quantisation.scale->shape);
    return (Work){derive, scaler, .count = ceil_div(entries, RUN), .task_us = 10};
}

void auto_scale_clear(AutoScale *scaler) {
    memory_free(scaler->reach);
    scaler->reach = NULL;
}
