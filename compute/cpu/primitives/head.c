// The table of kernels, what they share, and those of a few lines.
#include "compute/cpu/primitives/head.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/cpu/convert.h"
#include "compute/cpu/map.h"

HeadKernel *const HEAD_KERNELS[PRIMITIVE_COUNT] = {
    [PRIMITIVE_ELEMENTWISE] = map_work,
    [PRIMITIVE_CAST] = map_work,
    [PRIMITIVE_TOP_K] = map_work,
    [PRIMITIVE_SELECT] = select_work,
    [PRIMITIVE_PRODUCT] = thin_product_work,
    [PRIMITIVE_ATTENTION] = attention_work,
    [PRIMITIVE_NORMALISE] = normalise_work,
    [PRIMITIVE_REDUCE] = reduce_work,
    [PRIMITIVE_SCAN] = reduce_work,
    [PRIMITIVE_FIT_SCALES] = fit_scales_work,
    [PRIMITIVE_GATHER] = gather_work,
    [PRIMITIVE_SCATTER] = scatter_work,
    [PRIMITIVE_ASSEMBLE] = assemble_work,
    [PRIMITIVE_RANGE] = counting_work,
    [PRIMITIVE_SIZES] = counting_work,
    [PRIMITIVE_TREES] = trees_work,
    [PRIMITIVE_COUPLE] = coupling_work,
};

void *head_alloc(Head *head, size_t count, size_t size) {
    head->block = memory_alloc_zeroed(size_mul(count, size));
    if (!head->block)
        error_set_out_of_memory(head->error);
    return head->block;
}

static void make_values(void *context, size_t task, Scratch *scratch) {
    Maker *maker = context;
    size_t position = task * maker->task_values;
    size_t end = size_min(maker->count, position + maker->task_values);
    for (size_t count; position < end; position += count) {
        count = size_min(RUN, end - position);
        epilogue_apply(maker->head->epilogue, position, count, maker->dtype,
                       maker->make(maker, position, count, scratch), scratch);
    }
}

Work maker_begin(Maker *maker, const Head *head,
                 const void *(*make)(Maker *, size_t position, size_t count, Scratch *),
                 DType dtype) {
    const Epilogue *epilogue = head->epilogue;
    *maker = (Maker){head, make, dtype, shape_count(&epilogue->chain.shape),
                     ceil_div(epilogue_task_values(epilogue), 4)};
    double value_us = epilogue_value_us(epilogue) + 1 / ELEMENTWISE_VALUES_PER_US;
    return (Work){make_values, maker, .count = ceil_div(maker->count, maker->task_values),
                  .task_us = (double)size_min(maker->count, maker->task_values) * value_us};
}

HEAD_HOLDS(Map);

Work map_work(Head *head) {
    return head->turn ? NO_WORK
                      : map_begin(head->state, head->source, head->node->lane, head->epilogue);
}

static const void *count_up(Maker *maker, size_t position, size_t count, Scratch *scratch) {
    const Head *head = maker->head;
    int64_t *values = (int64_t *)scratch->source.bytes;
    for (size_t i = 0; i < count; i++)
        values[i] = head->node->primitive == PRIMITIVE_RANGE
                        ? (int64_t)(position + i)
                        : dim_in(head->sizes, head->node->dims[position + i]);
    return values;
}

Work counting_work(Head *head) {
    return head->turn ? NO_WORK : maker_begin(head->state, head, count_up, DTYPE_INT64);
}

typedef struct {
    Maker maker;
    View condition, if_true, if_false;
} Selection;
HEAD_HOLDS(Selection);

#define SELECT(Type)                                                                               \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                       \
        Type yes = ((const Type *)if_true)[i], no = ((const Type *)if_false)[i];                   \
        ((Type *)out)[i] = condition[i] ? yes : no;                                                \
    }

static const void *select_values(Maker *maker, size_t position, size_t count, Scratch *scratch) {
    const Selection *selection = (const Selection *)maker;
    const Kernels *kernels = maker->head->kernels;
    void *out = scratch->source.bytes;
    const uint8_t *condition = view_read(kernels, &selection->condition, position, count,
                                         DTYPE_BOOL, scratch->results[0].bytes);
    const void *if_true = view_read(kernels, &selection->if_true, position, count, maker->dtype,
                                    scratch->results[1].bytes);
    const void *if_false = view_read(kernels, &selection->if_false, position, count, maker->dtype,
                                     scratch->operand.bytes);
    switch (dtype_bits(maker->dtype)) {
    case 64: SELECT(uint64_t); break;
    case 32: SELECT(uint32_t); break;
    case 16: SELECT(uint16_t); break;
    default: SELECT(uint8_t); break;
    }
    return out;
}

Work select_work(Head *head) {
    if (head->turn)
        return NO_WORK;
    Selection *selection = head->state;
    const Shape *shape = &head->epilogue->chain.shape;
    view_init(&selection->condition, head->inputs[0], NULL, false, shape);
    view_init(&selection->if_true, head->inputs[1], NULL, false, shape);
    view_init(&selection->if_false, head->inputs[2], NULL, false, shape);
    return maker_begin(&selection->maker, head, select_values,
                       whole_byte_dtype(head->inputs[1]->dtype));
}
