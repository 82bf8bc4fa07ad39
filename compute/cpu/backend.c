// The CPU back end. Each round runs the current work of every job of a batch together.
//
// A job that reaches a matmul waits until nothing else can run. Then all that wait for the same
// weights become one GEMM, so jobs stack even when their other steps differ.
#include "compute/run/backend.h"

#include <stdlib.h>

#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "compute/cpu/gemm/gemm.h"
#include "compute/cpu/run.h"
#include "compute/cpu/team.h"

static const uint64_t SLICE_NS = 4 * NS_PER_MS, LONG_SLICE_NS = 20 * NS_PER_MS;

typedef struct {
    Backend base;
    Cpu cpu;
    Team *team;
} CpuBackend;

typedef struct {
    Job *waiting; // until the first slice, where starting it counts as compute time
    Run run;
    Gemm *gemm; // computing its product; the last seat to leave destroys it
    bool has_multiplied;
} Seat;

typedef struct {
    Batch base;
    size_t count;
    // Room for one of each for every seat, used within a round.
    Work **works;
    GemmShare *shares;
    Seat seats[];
} CpuBatch;

static CpuBackend *backend_of(const CpuBatch *batch) {
    return (CpuBackend *)batch->base.backend;
}

static Batch *create_batch(Backend *backend, Job *const *jobs, size_t count) {
    CpuBatch *batch = memory_alloc_zeroed(
        sizeof *batch + count * (sizeof(Seat) + sizeof(Work *) + sizeof(GemmShare)));
    if (!batch)
        return NULL;
    batch->base.backend = backend;
    batch->count = count;
    batch->works = (Work **)&batch->seats[count];
    batch->shares = (GemmShare *)&batch->works[count];
    for (size_t i = 0; i < count; i++)
        batch->seats[i].waiting = jobs[i];
    return &batch->base;
}

static bool waits_for_gemm(const Seat *seat) {
    return seat->run.job && seat->run.stage.phase == PHASE_PRODUCT && !seat->gemm;
}

static bool stacks_on(const Seat *seat, const Recipe *recipe) {
    return waits_for_gemm(seat) && recipes_stack(&seat->run.stage.product.recipe, recipe);
}

static void join_gemm(Seat *seat, Gemm *gemm, size_t requests) {
    Job *job = seat->run.job;
    seat->gemm = gemm;
    if (!gemm) {
        if (requests == 1) // what it lacks it would lack alone too
            budget_note_held(job->program.inline_bytes + tensor_bytes(seat->run.stage.output));
        run_fail_out_of_memory(&seat->run);
    } else if (!seat->has_multiplied) {
        seat->has_multiplied = true;
        job->batch_requests = requests;
        job->batch_rows = gemm_rows(gemm);
        recipe_name(&seat->run.stage.product.recipe, seat->run.kernels->name, job->kernel);
    }
}

// Starts the product of `first`, with those of all later seats that stack on it.
static void start_gemm(CpuBatch *batch, Seat *first) {
    Seat *end = batch->seats + batch->count;
    Recipe recipe = first->run.stage.product.recipe;
    size_t count = 0;
    for (Seat *seat = first; seat < end; seat++)
        if (seat == first || stacks_on(seat, &recipe))
            batch->shares[count++] =
                (GemmShare){&seat->run.stage.product, &seat->run.stage.epilogue};
    Gemm *gemm = gemm_create(&backend_of(batch)->cpu, batch->shares, count);
    for (Seat *seat = first; seat < end; seat++)
        if (seat == first || stacks_on(seat, &recipe))
            join_gemm(seat, gemm, count);
}

static void end_gemm(CpuBatch *batch, Gemm *gemm) {
    for (Seat *seat = batch->seats; seat < batch->seats + batch->count; seat++) {
        if (seat->gemm == gemm) {
            seat->gemm = NULL;
            run_advance(&seat->run);
        }
    }
    gemm_destroy(gemm);
}

// NULL if the job has left, or waits for a GEMM to start.
static Work *next_work(CpuBatch *batch, Seat *seat) {
    if (seat->gemm) {
        Work *work = gemm_next_work(seat->gemm);
        if (work)
            return work;
        end_gemm(batch, seat->gemm);
    }
    Stage *stage = &seat->run.stage;
    if (seat->run.job && stage->phase != PHASE_PRODUCT && work_is_done(&stage->work))
        run_advance(&seat->run);
    return seat->run.job && stage->phase != PHASE_PRODUCT ? &stage->work : NULL;
}

// Jobs share the work of a GEMM, and GEMMs share the packing of their weights.
static bool is_listed(Work *const *works, size_t count, const Work *work) {
    while (count > 0 && works[count - 1] != work)
        count--;
    return count > 0;
}

// Fills batch->works. None means that every job has finished.
static size_t list_works(CpuBatch *batch) {
    Seat *end = batch->seats + batch->count;
    for (;;) {
        size_t count = 0;
        bool any_waits = false;
        for (Seat *seat = batch->seats; seat < end; seat++) {
            Work *work = next_work(batch, seat);
            if (work && !(seat->gemm && is_listed(batch->works, count, work)))
                batch->works[count++] = work;
            any_waits |= waits_for_gemm(seat);
        }
        if (count > 0 || !any_waits)
            return count;
        for (Seat *seat = batch->seats; seat < end; seat++)
            if (waits_for_gemm(seat))
                start_gemm(batch, seat);
    }
}

static bool run_until(Batch *base, const atomic_bool *interrupted) {
    CpuBatch *batch = (CpuBatch *)base;
    CpuBackend *backend = backend_of(batch);
    uint64_t now = clock_now();
    Deadline deadline = {now + SLICE_NS, now + LONG_SLICE_NS, interrupted};
    for (Seat *seat = batch->seats; seat < batch->seats + batch->count; seat++) {
        if (seat->waiting)
            run_begin(&seat->run, backend->cpu.kernels, seat->waiting);
        seat->waiting = NULL;
    }
    size_t count = list_works(batch);
    while (count > 0) {
        team_run(backend->team, batch->works, count, &deadline);
        count = list_works(batch);
        if (count > 0 && clock_now() >= deadline.soft_ns)
            return false;
    }
    return true;
}

static void vacate(CpuBatch *batch, Seat *seat) {
    Gemm *gemm = seat->gemm;
    seat->gemm = NULL;
    seat->waiting = NULL;
    if (gemm) {
        gemm_drop(gemm, &seat->run.stage.product);
        bool is_shared = false;
        for (size_t i = 0; i < batch->count; i++)
            is_shared |= batch->seats[i].gemm == gemm;
        if (!is_shared)
            gemm_destroy(gemm);
    }
    run_clear(&seat->run);
}

static void drop(Batch *base, Job *job) {
    CpuBatch *batch = (CpuBatch *)base;
    for (Seat *seat = batch->seats; seat < batch->seats + batch->count; seat++)
        if (seat->run.job == job || seat->waiting == job)
            vacate(batch, seat);
}

static void destroy_batch(Batch *base) {
    CpuBatch *batch = (CpuBatch *)base;
    for (size_t i = 0; i < batch->count; i++)
        vacate(batch, &batch->seats[i]);
    memory_free(batch);
}

static void destroy(Backend *base) {
    team_destroy(((CpuBackend *)base)->team);
    free(base);
}

Backend *cpu_backend_create(const EngineOptions *options, EngineInfo *info, Error *error) {
    Cpu cpu;
    if (!cpu_detect(options, &cpu, info, error))
        return NULL;
    CpuBackend *backend = malloc(sizeof *backend);
    Team *team = team_create(cpu.threads);
    if (!backend || !team) {
        free(backend);
        team_destroy(team);
        error_set_out_of_memory(error);
        return NULL;
    }
    *backend =
        (CpuBackend){{create_batch, run_until, drop, destroy_batch, .destroy = destroy}, cpu, team};
    return &backend->base;
}
