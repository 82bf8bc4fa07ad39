// A task packs some columns of one matrix for one pass of K.
#include "compute/cpu/gemm/cache.h"

#include <pthread.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

enum { PACKED_TASK_VALUES = 256 << 10 };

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

static bool exceeds_q7(const WeightsSpec *spec, const WeightsBlock *block) {
    DType dtype = spec->tensor->dtype;
    if (dtype != DTYPE_INT8 && dtype != DTYPE_UINT8)
        return true;
    uint8_t least = dtype == DTYPE_INT8 ? (uint8_t)-LEAST_Q7_CODE : LEAST_Q7_CODE, highest = 0;
    size_t stride = spec->transposed ? spec->depth : spec->columns;
    size_t first =
        spec->transposed ? block->column * stride + block->k : block->k * stride + block->column;
    size_t rows = spec->transposed ? block->columns : block->depth;
    size_t length = spec->transposed ? block->depth : block->columns;
    const uint8_t *row =
        (const uint8_t *)spec->tensor->data + block->matrix * spec->depth * spec->columns + first;
    for (size_t i = 0; i < rows && highest <= Q7_SPAN; i++) {
#pragma omp simd reduction(max : highest)
        for (size_t j = 0; j < length; j++) {
            uint8_t code = (uint8_t)(row[i * stride + j] - least);
            highest = code > highest ? code : highest;
        }
    }
    return highest > Q7_SPAN;
}

bool packed_weights_are_q7(const PackedWeights *packed) {
    return packed->source.spec.format == FORMAT_Q8 && work_is_done(&packed->packing) &&
           !packed->exceeds_q7;
}

static void pack_task(void *context, size_t task, Scratch *scratch) {
    PackedWeights *packed = context;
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
    if (spec->format == FORMAT_Q8 && !packed->exceeds_q7 && exceeds_q7(spec, &block))
        packed->exceeds_q7 = true;
    if (format_has_integer_codes(spec->format) && !spec->segment)
        packed->source.kernels->pack.sum_columns(spec->format, &panels,
                                                 packed_weights_sums(packed, &block), true);
}

// The forms that no product is using, longest idle first. Any thread may take their memory.
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, PackedWeights) idle_forms = TAILQ_HEAD_INITIALIZER(idle_forms);

// The caller holds the lock.
static void unlist(PackedWeights *packed) {
    if (!packed->is_idle)
        return;
    TAILQ_REMOVE(&idle_forms, packed, idle_link);
    packed->is_idle = false;
    budget_withdraw_cache(packed->capacity);
}

static void evict(size_t bytes) {
    pthread_mutex_lock(&idle_lock);
    for (PackedWeights *packed; bytes > 0 && (packed = TAILQ_FIRST(&idle_forms));) {
        unlist(packed);
        bytes -= size_min(bytes, packed->capacity);
        memory_free(packed->store.bytes);
        packed->store.bytes = NULL;
        packed->capacity = packed->ready_columns = packed->source.spec.columns = 0;
    }
    pthread_mutex_unlock(&idle_lock);
}

static void set_idle(PackedWeights *packed, bool is_idle) {
    pthread_mutex_lock(&idle_lock);
    unlist(packed);
    if (is_idle && packed->capacity > 0) {
        TAILQ_INSERT_TAIL(&idle_forms, packed, idle_link);
        packed->is_idle = true;
        budget_offer_cache(packed->capacity, evict);
    }
    pthread_mutex_unlock(&idle_lock);
}

static void destroy(Derived *link) {
    PackedWeights *packed = (PackedWeights *)link;
    set_idle(packed, false);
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
        size_min(round_up(ceil_div(PACKED_TASK_VALUES, depth), 4 * PANEL), MAX_BLOCK_COLUMNS);
    packed->packing = (Work){
        pack_task,
        packed,
        .count = spec->matrices * count_parts(packed) * ceil_div(spec->depth, PASS_DEPTH),
        .task_us = (double)(size_min(packed->task_columns, spec->columns) * depth) /
                   ELEMENTWISE_VALUES_PER_US,
        .keeps_order = true,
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
    if (!packed)
        return NULL;
    set_idle(packed, false);
    if (spec->columns > packed->source.spec.columns && !extend(packed, kernels, spec)) {
        set_idle(packed, packed->users == 0);
        return NULL;
    }
    packed->holder = tensor;
    packed->users++;
    return packed;
}

// Whoever reads the tensor's data holds a reference, so it is unread if only its graph does.
static void shed_data(Tensor *tensor) {
    if (tensor->is_shed || atomic_load(&tensor->references) > 1)
        return;
    tensor->release_data(tensor->data_owner);
    tensor->release_data = NULL;
    tensor->data = NULL;
    tensor->is_shed = true;
}

void packed_weights_release(PackedWeights *packed) {
    if (!packed || --packed->users > 0)
        return;
    // Holding a version would keep its origin, and so this form, alive for ever. The next user
    // brings its own, and goes on from what is complete.
    tensor_release((Tensor *)packed->source.spec.tensor);
    packed->source.spec.tensor = NULL;
    bool is_complete = work_is_done(&packed->packing);
    packed->source.spec.columns = packed_columns(packed);
    packed->packing = (Work){0};
    if (packed->replaces_data && is_complete)
        shed_data(packed->holder);
    set_idle(packed, !packed->replaces_data || !packed->holder->is_shed);
}
