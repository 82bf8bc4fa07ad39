// A task packs some columns of one matrix for one pass of K.
#include "compute/cpu/gemm/cache.h"

#include "compute/checked.h"
#include "compute/memory.h"

enum { TASK_VALUES = 256 << 10 };

// Panels may take this many times the tensor's own bytes, beyond a small allowance.
enum { MAX_GROWTH = 4, GROWTH_ALLOWANCE = 256 << 10 };

static size_t panel_of(const PackedWeights *packed, const WeightsBlock *block) {
    return block->matrix * ceil_div(packed->source.spec.columns, PANEL) + block->column / PANEL;
}

Panels packed_weights_block(const PackedWeights *packed, const WeightsBlock *block) {
    return panel_store_block(&packed->store, &packed->source.spec, panel_of(packed, block),
                             block->k, block);
}

uint8_t *packed_weights_sums(const PackedWeights *packed, const WeightsBlock *block) {
    const PanelStore *store = &packed->store;
    return store->bytes + panel_of(packed, block) * store->stride + store->sums +
           block->k / PASS_DEPTH * CACHE_LINE;
}

static void pack_task(void *context, size_t task, Scratch *scratch) {
    const PackedWeights *packed = context;
    const WeightsSpec *spec = &packed->source.spec;
    size_t passes = ceil_div(spec->depth, PASS_DEPTH);
    size_t parts = ceil_div(spec->columns, packed->task_columns);
    WeightsBlock block = {.matrix = task / passes / parts,
                          .column = task / passes % parts * packed->task_columns,
                          .k = task % passes * PASS_DEPTH};
    block.columns = size_min(packed->task_columns, spec->columns - block.column);
    block.depth = size_min(PASS_DEPTH, spec->depth - block.k);
    Panels panels = packed_weights_block(packed, &block);
    weights_pack(&packed->source, &block, &panels, block.k == 0, scratch);
    if (FORMATS[spec->format].coded && !spec->segment)
        weights_sum_columns(&packed->source, &panels, packed_weights_sums(packed, &block), true);
}

static void destroy(Derived *link) {
    PackedWeights *packed = (PackedWeights *)link;
    memory_free(packed->store.bytes);
    memory_free(packed);
}

static PackedWeights *create(const Kernels *kernels, const WeightsSpec *spec) {
    PackedWeights *packed = memory_alloc_zeroed(sizeof *packed);
    if (!packed)
        return NULL;
    packed->link.destroy = destroy;
    weights_source_init(&packed->source, kernels, spec);
    packed->store = panel_store_layout(&packed->source, spec->depth);
    size_t bytes = size_mul(packed->store.stride, spec->matrices * ceil_div(spec->columns, PANEL));
    if (bytes > MAX_GROWTH * tensor_bytes(spec->tensor) + GROWTH_ALLOWANCE ||
        !(packed->store.bytes = memory_alloc(bytes))) {
        destroy(&packed->link);
        return NULL;
    }
    size_t depth = size_min(spec->depth, PASS_DEPTH);
    packed->task_columns =
        size_min(round_up(ceil_div(TASK_VALUES, depth), 4 * PANEL), MAX_BLOCK_COLUMNS);
    packed->packing = (Work){
        pack_task,
        packed,
        .count = spec->matrices * ceil_div(spec->columns, packed->task_columns) *
                 ceil_div(spec->depth, PASS_DEPTH),
        .task_us = (double)(size_min(packed->task_columns, spec->columns) * depth) /
                   ELEMENTWISE_VALUES_PER_US,
    };
    return packed;
}

PackedWeights *packed_weights_find(const Kernels *kernels, const WeightsSpec *spec) {
    // The list of forms is the one part of a shared tensor that the compute thread may change.
    Tensor *tensor = (Tensor *)spec->tensor;
    if (!tensor->stored || spec->depth == 0)
        return NULL;
    for (Derived *link = tensor->derived; link; link = link->next) {
        PackedWeights *packed = (PackedWeights *)link;
        if (link->destroy == destroy && packed->source.spec.format == spec->format &&
            packed->source.spec.transposed == spec->transposed)
            return packed;
    }
    PackedWeights *packed = create(kernels, spec);
    if (packed) {
        packed->link.next = tensor->derived;
        tensor->derived = &packed->link;
    }
    return packed;
}
