// A task packs some columns of one matrix for one pass of K.
#include "compute/cpu/gemm/cache.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"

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

// A panel that was partly filled is packed again.
static size_t first_column(const PackedWeights *packed) {
    return round_down(packed->ready_columns, PANEL);
}

static size_t count_parts(const PackedWeights *packed) {
    return ceil_div(packed->source.spec.columns - first_column(packed), packed->task_columns);
}

static void pack_task(void *context, size_t task, Scratch *scratch) {
    const PackedWeights *packed = context;
    const WeightsSpec *spec = &packed->source.spec;
    size_t passes = ceil_div(spec->depth, PASS_DEPTH);
    size_t parts = count_parts(packed);
    WeightsBlock block = {.matrix = task / passes / parts,
                          .column =
                              first_column(packed) + task / passes % parts * packed->task_columns,
                          .k = task % passes * PASS_DEPTH};
    block.columns = size_min(packed->task_columns, spec->columns - block.column);
    block.depth = size_min(PASS_DEPTH, spec->depth - block.k);
    Panels panels = packed_weights_block(packed, &block);
    weights_pack(&packed->source, &block, &panels, block.k == 0, scratch);
    if (FORMATS[spec->format].coded && !spec->segment)
        packed->source.kernels->pack.sum_columns(spec->format, &panels,
                                                 packed_weights_sums(packed, &block), true);
}

static void destroy(Derived *link) {
    PackedWeights *packed = (PackedWeights *)link;
    memory_free(packed->store.bytes);
    memory_free(packed);
}

static PackedWeights *find(Tensor *owner, const WeightsSpec *spec) {
    for (Derived *link = owner->derived; link; link = link->next) {
        PackedWeights *packed = (PackedWeights *)link;
        if (link->destroy == destroy && packed->source.spec.format == spec->format &&
            packed->source.spec.transposed == spec->transposed)
            return packed;
    }
    PackedWeights *packed = memory_alloc_zeroed(sizeof *packed);
    if (packed) {
        packed->link = (Derived){owner->derived, destroy};
        packed->source.spec = (WeightsSpec){.format = spec->format, .transposed = spec->transposed};
        owner->derived = &packed->link;
    }
    return packed;
}

static bool make_room(PackedWeights *packed, const WeightsSource *source) {
    const WeightsSpec *spec = &source->spec;
    PanelStore store = panel_store_layout(source, spec->depth);
    size_t bytes = size_mul(store.stride, spec->matrices * ceil_div(spec->columns, PANEL));
    if (bytes <= packed->capacity)
        return true;
    if (bytes > MAX_GROWTH * tensor_bytes(spec->tensor) + GROWTH_ALLOWANCE)
        return false;
    // What has grown once will grow again.
    bytes += packed->capacity / 16;
    if (!budget_has_room(bytes - packed->capacity, USE_STORAGE) ||
        !(store.bytes = memory_resize_for(USE_STORAGE, packed->store.bytes, bytes)))
        return false;
    packed->store = store;
    packed->capacity = bytes;
    return true;
}

// How many leading columns of every matrix are complete.
static size_t packed_columns(const PackedWeights *packed) {
    const WeightsSpec *spec = &packed->source.spec;
    if (work_is_done(&packed->packing))
        return spec->columns;
    size_t parts =
        spec->matrices == 1 ? packed->packing.next / ceil_div(spec->depth, PASS_DEPTH) : 0;
    return size_max(packed->ready_columns, first_column(packed) + parts * packed->task_columns);
}

// Points the packing at a tensor with more columns than it had.
static bool extend(PackedWeights *packed, const Kernels *kernels, const WeightsSpec *spec) {
    WeightsSource source;
    weights_source_init(&source, kernels, spec);
    if (!make_room(packed, &source))
        return false;
    packed->ready_columns = packed_columns(packed);
    tensor_release((Tensor *)packed->source.spec.tensor);
    packed->source = source;
    tensor_retain((Tensor *)spec->tensor);
    size_t depth = size_min(spec->depth, PASS_DEPTH);
    packed->task_columns =
        size_min(round_up(ceil_div(TASK_VALUES, depth), 4 * PANEL), MAX_BLOCK_COLUMNS);
    packed->packing = (Work){
        pack_task,
        packed,
        .count = spec->matrices * count_parts(packed) * ceil_div(spec->depth, PASS_DEPTH),
        .task_us = (double)(size_min(packed->task_columns, spec->columns) * depth) /
                   ELEMENTWISE_VALUES_PER_US,
    };
    return true;
}

PackedWeights *packed_weights_acquire(const Kernels *kernels, const WeightsSpec *spec) {
    // The list of forms is the one part of a shared tensor that the compute thread may change.
    Tensor *tensor = (Tensor *)spec->tensor;
    if (!tensor->stored || spec->depth == 0)
        return NULL;
    bool rows_are_columns = spec->transposed && tensor->shape.rank == 2;
    PackedWeights *packed =
        find(rows_are_columns && tensor->origin ? tensor->origin : tensor, spec);
    if (!packed || (spec->columns > packed->source.spec.columns && !extend(packed, kernels, spec)))
        return NULL;
    packed->users++;
    return packed;
}

void packed_weights_release(PackedWeights *packed) {
    if (!packed || --packed->users > 0)
        return;
    // Holding a version would keep its origin, and so this form, alive for ever. The next user
    // brings its own, and goes on from what is complete.
    tensor_release((Tensor *)packed->source.spec.tensor);
    packed->source.spec.tensor = NULL;
    packed->source.spec.columns = packed_columns(packed);
    packed->packing = (Work){0};
}
