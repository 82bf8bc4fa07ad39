// Finds the scales and zero points of "scale": "auto", in two works: measure, then derive.
//
// Threads raise each entry's reach atomically. A maximum is exact, so their order does not matter.

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"
#include "compute/cpu/map.h"
#include "compute/cpu/primitives/head.h"
#include "compute/tensor/number.h"

typedef struct {
    const Head *head;
    Epilogue measurer;
    Map map;
    View entries;
    // For each entry, how far its values reach below and above 0: the bits of two floats.
    atomic_uint (*reach)[2];
    atomic_bool saw_non_finite;
    bool is_derived;
} AutoScale;
HEAD_HOLDS(AutoScale);

// Floats from 0 up are ordered as their bits are, and NaN comes after them all.
static void raise_reach(atomic_uint *reach, float value) {
    unsigned bits;
    value = value <= 0 ? 0 : fabsf(value);
    memcpy(&bits, &value, sizeof bits);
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
            raise_reach(&scaler->reach[line.entry][0], (float)-bounds[0]);
            raise_reach(&scaler->reach[line.entry][1], (float)bounds[1]);
            done += length;
        }
    }
}

static Work begin_measuring(Head *head, AutoScale *scaler) {
    const Tensor *source = head->inputs[0], *scales = head->outputs[0];
    *scaler =
        (AutoScale){.head = head,
                    .measurer = {.kernels = head->kernels,
                                 .chain.shape = source->shape,
                                 .sink = {measure, scaler}},
                    .reach = head_alloc(head, shape_count(&scales->shape), sizeof *scaler->reach)};
    if (!scaler->reach)
        return NO_WORK;
    view_init(&scaler->entries, scales, head->node->cast.block, false, &source->shape);
    return map_begin(&scaler->map, source, head->node->lane, &scaler->measurer);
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
    Tensor *scales = scaler->head->outputs[0], *zeros = scaler->head->outputs[1];
    DType dtype = scaler->head->node->cast.codes;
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

Work fit_scales_work(Head *head) {
    AutoScale *scaler = head->state;
    Work work = head->turn == 0 ? begin_measuring(head, scaler) : NO_WORK;
    if (work.count > 0 || head->error->code)
        return work;
    if (!scaler->is_derived) {
        scaler->is_derived = true;
        size_t entries = shape_count(&head->outputs[0]->shape);
        return (Work){derive, scaler, .count = ceil_div(entries, RUN), .task_us = 10};
    }
    if (scaler->saw_non_finite)
        fit_scales_refuse(head->node, head->error);
    return NO_WORK;
}
