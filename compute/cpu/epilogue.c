// Runs the links one after another over a run of values, between two small buffers.
#include "compute/cpu/epilogue.h"

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"
#include "compute/tensor/number.h"

// A run of values on its way through the chain.
typedef struct {
    const Kernels *kernels;
    Scratch *scratch;
    size_t position, count;
    DType dtype;
    const void *values;
} Flow;

// The buffer that the values are not in.
static void *spare_buffer(const Flow *flow) {
    RunBuffer *results = flow->scratch->results;
    return results[flow->values == results[0].bytes].bytes;
}

static void become(Flow *flow, DType dtype) {
    if (flow->dtype == dtype)
        return;
    void *out = spare_buffer(flow);
    convert(flow->kernels, dtype, out, flow->dtype, flow->values, 0, flow->count);
    flow->dtype = dtype;
    flow->values = out;
}

static const void *read_other(const Flow *flow, const Link *link) {
    void *buffer = flow->scratch->operand.bytes;
    const void *other = NULL;
    if (link->other.data.tensor) {
        other = reader_read(flow->kernels, &link->other, flow->position, flow->count, link->lane,
                            buffer);
        if (link->factor == 1)
            return other;
    }
    uint64_t factor = code_from_double(link->lane, link->factor);
    void *factors = other ? spare_buffer(flow) : buffer;
    flow->kernels->convert.repeat(factors, &factor, dtype_bits(link->lane) / 8, 1, flow->count);
    if (other)
        flow->kernels->lanes[link->lane]->binary(OP_MUL, buffer, other, factors, flow->count);
    return buffer;
}

static void apply_link(Flow *flow, const Link *link) {
    const LaneKernels *kernels = flow->kernels->lanes[link->lane];
    become(flow, link->lane);
    void *out = spare_buffer(flow);
    if (link->binary) {
        const void *other = read_other(flow, link);
        kernels->binary(link->op, out, link->swap ? other : flow->values,
                        link->swap ? flow->values : other, flow->count);
    } else if (link->op != OP_CAST) {
        kernels->unary(link->op, out, flow->values, flow->count);
    }
    flow->values = link->op == OP_CAST ? flow->values : out;
    if (op_compares(link->op)) {
        flow->dtype = DTYPE_BOOL;
    } else {
        become(flow, link->result);
        become(flow, whole_byte_dtype(link->result));
    }
}

static void hand_over(const Epilogue *epilogue, const Flow *flow) {
    if (epilogue->sink.take)
        epilogue->sink.take(epilogue->sink.context, flow->position, flow->count, flow->dtype,
                            flow->values, flow->scratch);
    else
        convert_into(flow->kernels, epilogue->chain.output->dtype, epilogue->chain.output->data,
                     flow->position, flow->dtype, flow->values, flow->count);
}

void epilogue_apply(const Epilogue *epilogue, size_t position, size_t count, DType dtype,
                    const void *values, Scratch *scratch) {
    size_t run = epilogue_only_stores(epilogue) ? count : RUN;
    for (size_t done = 0; done < count; done += run) {
        Flow flow = {epilogue->kernels,           scratch, position + done,
                     size_min(run, count - done), dtype,   element_at(values, dtype, done)};
        for (size_t i = 0; i < epilogue->chain.link_count; i++)
            apply_link(&flow, &epilogue->chain.links[i]);
        hand_over(epilogue, &flow);
    }
}

// The C library's functions, and whatever is done in fp64, take a value at a time.
static double link_us(const Link *link) {
    const double one_at_a_time_us = 0.02;
    int op = link->op;
    bool is_activation = op > OP_RELU && op < OP_SOFTMAX;
    bool is_slow = (is_activation && link->lane == DTYPE_FP64) || (op >= OP_ERF && op <= OP_FMOD);
    return is_slow ? one_at_a_time_us : 0.5 / ELEMENTWISE_VALUES_PER_US;
}

double epilogue_value_us(const Epilogue *epilogue) {
    double us = 0.25 / ELEMENTWISE_VALUES_PER_US;
    for (size_t i = 0; i < epilogue->chain.link_count; i++)
        us += link_us(&epilogue->chain.links[i]);
    return us;
}

size_t epilogue_task_values(const Epilogue *epilogue) {
    enum { LEAST = 64 };
    const double longest_task_us = 500;
    size_t values = (size_t)(longest_task_us / epilogue_value_us(epilogue));
    return size_clamp(round_down(values, LEAST), LEAST, TASK_VALUES);
}
