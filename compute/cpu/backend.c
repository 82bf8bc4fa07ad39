// The CPU as a device. A round runs the current work of every call together, on one team.
#include "compute/run/backend.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/memory.h"
#include "compute/cpu/gemm/cache.h"
#include "compute/cpu/gemm/gemm.h"
#include "compute/cpu/primitives/thin_product.h"
#include "compute/cpu/sweep.h"
#include "compute/cpu/team.h"
#include "compute/cpu/tiles.h"
#include "compute/cpu/top_k.h"

static const uint64_t SLICE_NS = 4 * NS_PER_MS, LONG_SLICE_NS = 20 * NS_PER_MS;

typedef struct {
    Backend base;
    Cpu cpu;
    Team *team;
    bool is_alone;
} CpuBackend;

// In order. A call skips those it has no use for.
typedef enum {
    PHASE_FILTER, // the lists of a top_k
    PHASE_HEAD,   // a GEMM, perhaps shared with other calls, or another kernel feeds the epilogue
    PHASE_SORT,   // top_k
} Phase;

typedef struct {
    Call base;
    Phase phase;
    Work *work; // the next to run: its own, or one that it shares
    Work own_work;
    Epilogue epilogue;
    TopK *top;
    Head head;
    // Where the head is a product. It holds the weights, so that nothing frees their data.
    Tensor *weights;
    Product *product;
    bool is_tiled; // it goes to a GEMM
    Gemm *gemm;
    size_t member;
    PackedWeights *packed; // in a job that only packs
    // Where it is a search.
    const Search *search;
    Sweep *sweep;
    // These are not zeroed.
    RowLink row_links[MAX_ROW_LINKS];
    max_align_t state[HEAD_STATE_BYTES / sizeof(max_align_t)]; // the head's, or the product
} CpuCall;
HEAD_HOLDS(Product);

static Recipe choose_recipe(const CpuBackend *backend, const Call *call) {
    const Tensor *b = call->bound.inputs[1];
    Precision precision = call->job->precision;
    // Weights that exist only as they were packed cannot be packed narrower.
    if (b->is_shed && precision == PRECISION_BF16)
        precision = PRECISION_FULL;
    return recipe_choose(stage_head(call->bound.stage), call->bound.inputs, precision,
                         backend->cpu.kernels->gemm[FAMILY_BF16][FORMAT_BF16].multiply);
}

static void name_product(const Backend *backend, const Call *call, char *name) {
    Recipe recipe = choose_recipe((const CpuBackend *)backend, call);
    recipe_name(&recipe, backend->name, name);
}

static GemmShare share_at(const void *calls, size_t index) {
    const CpuCall *call = ((CpuCall *const *)calls)[index];
    return (GemmShare){call->product, &call->epilogue};
}

static void find_work(CpuBackend *backend, CpuCall *call);

static const Search *search_at(const void *calls, size_t index) {
    return ((CpuCall *const *)calls)[index]->search;
}

static void join_searches(CpuBackend *backend, Call *const *calls, size_t count) {
    Sweep *sweep = sweep_create(backend->cpu.kernels, search_at, calls, count);
    for (size_t i = 0; i < count; i++) {
        CpuCall *call = (CpuCall *)calls[i];
        call->sweep = sweep;
        call->base.job->batch_requests = count;
        if (!sweep)
            error_set_out_of_memory(&call->base.job->error);
        find_work(backend, call);
    }
}

// A search's output is how many hits each probe has.
static Work *next_in_search(const CpuCall *call) {
    Work *work = call->sweep ? sweep_next_work(call->sweep) : NULL;
    for (size_t i = 0; !work && i < call->search->probe_count; i++)
        ((int64_t *)call->base.bound.outputs[0]->data)[i] = (int64_t)call->search->probes[i].found;
    return work;
}

static void join(Backend *base, Call *const *calls, size_t count) {
    CpuBackend *backend = (CpuBackend *)base;
    if (search_at(calls, 0)) {
        join_searches(backend, calls, count);
        return;
    }
    Gemm *gemm = gemm_create(&backend->cpu, share_at, calls, count);
    for (size_t i = 0; i < count; i++) {
        CpuCall *call = (CpuCall *)calls[i];
        Job *job = call->base.job;
        if (!gemm) {
            if (count == 1) // what it lacks it would lack alone too
                budget_note_held(job->cost.final_bytes + job->slot_offsets[job->plan->slot_count]);
            error_set_out_of_memory(&job->error);
            call->base.state = CALL_FAILED;
            continue;
        }
        call->gemm = gemm;
        call->member = i;
        if (call->base.reports) {
            job->batch_requests = count;
            job->batch_rows = gemm_rows(gemm);
        }
        find_work(backend, call);
    }
}

static bool stacks(const Call *a, const Call *b) {
    const Search *first = ((const CpuCall *)a)->search, *second = ((const CpuCall *)b)->search;
    if (first || second)
        return first && second && first->set == second->set;
    return recipes_stack(&((const CpuCall *)a)->product->recipe,
                         &((const CpuCall *)b)->product->recipe);
}

static Work *own(CpuCall *call, Work work) {
    call->own_work = work;
    return work.count > 0 && !call->base.job->error.code ? &call->own_work : NULL;
}

// NULL once the phase is over.
static Work *next_in_phase(CpuCall *call) {
    if (call->work && !work_is_done(call->work))
        return call->work;
    if (call->phase != PHASE_HEAD) {
        Work (*next)(TopK *) = call->phase == PHASE_FILTER ? top_k_next_filtering : top_k_next_work;
        return call->top ? own(call, next(call->top)) : NULL;
    }
    if (call->search)
        return next_in_search(call);
    if (call->is_tiled)
        return call->gemm ? gemm_next_work(call->gemm) : NULL;
    Work work = HEAD_KERNELS[call->head.node->primitive](&call->head);
    call->head.turn++;
    return own(call, work);
}

// Sets the call's state, and its work if it is running.
static void find_work(CpuBackend *backend, CpuCall *call) {
    Call *base = &call->base;
    if (call->gemm && call->phase == PHASE_HEAD)
        call->work = NULL; // another member may have moved the GEMM on
    while (!(call->work = next_in_phase(call))) {
        if (base->job->error.code || call->phase == PHASE_SORT) {
            base->state = base->job->error.code ? CALL_FAILED : CALL_DONE;
            return;
        }
        if (++call->phase == PHASE_HEAD && (call->is_tiled || call->search)) {
            base->state = CALL_WAITING;
            if (call->weights && !call->weights->stored)
                join(&backend->base, &base, 1);
            return;
        }
    }
    base->state = CALL_RUNNING;
}

static void begin_packing(CpuBackend *backend, CpuCall *call) {
    Recipe recipe = choose_recipe(backend, &call->base);
    if (!recipe_takes_dots(&recipe))
        call->packed = packed_weights_acquire(backend->cpu.kernels, &recipe.weights);
    call->work = call->packed ? &call->packed->packing : NULL;
    call->phase = PHASE_SORT;
    if (call->packed)
        call->packed->replaces_data |= backend->is_alone && recipe.weights.tensor->expendable &&
                                       call->base.job->precision != PRECISION_BF16;
}

static bool build_epilogue(CpuBackend *backend, CpuCall *call, Error *error) {
    const BoundStage *bound = &call->base.bound;
    const Node *head = stage_head(bound->stage);
    Epilogue *epilogue = &call->epilogue;
    *epilogue = (Epilogue){backend->cpu.kernels, fuse_begin(bound), .row_links = call->row_links};
    if (call->weights) {
        call->product = (Product *)call->state;
        *call->product = (Product){.recipe = choose_recipe(backend, &call->base)};
        if (!product_begin(call->product, head, bound->inputs, &epilogue->chain, error))
            return false;
        call->is_tiled = !product_is_thin(call->product);
        if (call->base.reports)
            recipe_name(&call->product->recipe, backend->base.name, call->base.job->kernel);
    }
    fuse_nodes(&epilogue->chain, bound);
    if (stage_last(bound->stage)->primitive == PRIMITIVE_TOP_K) {
        if (!(call->top = top_k_create(epilogue->kernels, bound)))
            return fail_out_of_memory(error);
        epilogue->sink = top_k_sink(call->top);
    }
    if (call->product)
        epilogue_expect_rows(epilogue, call->product->recipe.weights.columns);
    return !epilogue->chain.failed || fail_out_of_memory(error);
}

// Threads write whole values, so the bits after the last would keep what the arena held.
static void clear_spare_bits(const Tensor *output) {
    if (output && dtype_bits(output->dtype) < 8 && output->data)
        ((uint8_t *)output->data)[tensor_bytes(output) - 1] = 0;
}

static void begin(Backend *base, Call *given) {
    CpuBackend *backend = (CpuBackend *)base;
    CpuCall *call = (CpuCall *)given;
    Job *job = given->job;
    const BoundStage *bound = &given->bound;
    const Node *node = stage_head(bound->stage);
    memset(&call->phase, 0, offsetof(CpuCall, row_links) - offsetof(CpuCall, phase));
    call->head = (Head){backend->cpu.kernels, node,           bound->sizes,
                        bound->inputs,        bound->outputs, bound_source(bound),
                        &call->epilogue,      &job->error,    .state = call->state};
    if (node->primitive == PRIMITIVE_PRODUCT && !job->only_packs)
        call->weights = tensor_retain(bound->inputs[1]);
    if (node->primitive == PRIMITIVE_SEARCH)
        call->search = node->table;
    if (job->only_packs) {
        begin_packing(backend, call);
    } else if (!build_epilogue(backend, call, &job->error)) {
        given->state = CALL_FAILED;
        return;
    }
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && !job->only_packs; i++)
        clear_spare_bits(bound->outputs[i]);
    find_work(backend, call);
}

static void advance(Backend *base, Call *const *calls, size_t count, const Deadline *deadline) {
    CpuBackend *backend = (CpuBackend *)base;
    Work *works = NULL, **last = &works;
    for (size_t i = 0; i < count; i++) {
        // Calls share the work of a GEMM, and GEMMs the packing of their weights. A batch that ran
        // since this one's last round may have finished that.
        CpuCall *call = (CpuCall *)calls[i];
        if (call->work->is_listed || work_is_done(call->work))
            continue;
        call->work->is_listed = true;
        call->work->later = NULL;
        *last = call->work;
        last = &call->work->later;
    }
    if (works)
        team_run(backend->team, works, deadline);
    for (size_t i = 0; i < count; i++)
        find_work(backend, (CpuCall *)calls[i]);
}

static void end(Call *base) {
    CpuCall *call = (CpuCall *)base;
    if (call->gemm)
        gemm_leave(call->gemm, call->member);
    if (call->sweep)
        sweep_leave(call->sweep, call->search);
    if (call->product)
        product_end(call->product);
    packed_weights_release(call->packed);
    tensor_release(call->weights);
    top_k_destroy(call->top);
    memory_free(call->head.block);
    memory_free(call->epilogue.chain.links);
}

static void hold_threads(Backend *backend, double cost_us, void (*lead)(void *context),
                         void *context) {
    team_hold(((CpuBackend *)backend)->team, cost_us, lead, context);
}

static void copy(Backend *backend, void *to, const void *from, size_t bytes) {
    team_copy(((CpuBackend *)backend)->team, to, from, bytes);
}

static void start_threads(Backend *backend) {
    team_start(((CpuBackend *)backend)->team);
}

static void destroy(Backend *base) {
    team_destroy(((CpuBackend *)base)->team);
    free(base);
}

static Backend *create(Cpu cpu, bool is_alone, Error *error) {
    CpuBackend *backend = malloc(sizeof *backend);
    Team *team = team_create(cpu.threads);
    if (!backend || !team) {
        free(backend);
        team_destroy(team);
        error_set_out_of_memory(error);
        return NULL;
    }
    *backend = (CpuBackend){{.name = cpu.kernels->name,
                             .call_size = sizeof(CpuCall),
                             .slice_ns = SLICE_NS,
                             .long_slice_ns = LONG_SLICE_NS,
                             .begin = begin,
                             .stacks = stacks,
                             .join = join,
                             .advance = advance,
                             .end = end,
                             .destroy = destroy,
                             .start_threads = start_threads,
                             .hold_threads = hold_threads,
                             .copy = copy,
                             .name_product = name_product},
                            cpu,
                            team,
                            is_alone};
    return &backend->base;
}

Backend *cpu_backend_create(const EngineOptions *options, bool is_alone, EngineInfo *info,
                            Error *error) {
    Cpu cpu;
    return cpu_detect(options, &cpu, info, error) ? create(cpu, is_alone, error) : NULL;
}

Backend *cpu_backend_for_folding(bool exact_anyway, Error *error) {
    return create(cpu_single(exact_anyway), false, error);
}
