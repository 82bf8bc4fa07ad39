// A warm-up is a job of the lowest priority that only packs weights, each of them once.
#include "server/models/warmer.h"

#include "compute/base/budget.h"
#include "compute/base/clock.h"

// If it fails, the first real job will say why.
static bool admit(const Warmer *warmer, Job *job, const Model *model) {
    Error ignored;
    job->only_packs = true;
    bool admitted = !warmer->stopping && model->methods->sketch(model, job, &ignored) &&
                    model_admit(model, false, warmer->engine, job, warmer->max_result, &ignored) &&
                    job->cost.weights;
    if (!admitted)
        job_clear(job);
    return admitted;
}

static void on_computed(Ticket *ticket) {
    Warmup *warmup = (Warmup *)ticket;
    pthread_mutex_lock(warmup->list_mutex);
    LIST_REMOVE(warmup, link);
    pthread_mutex_unlock(warmup->list_mutex);
    job_clear(&warmup->job);
    warmup->on_done(warmup->context);
}

bool warmer_run(Warmer *warmer, Warmup *warmup, const Model *model, void (*on_done)(void *context),
                void *context) {
    *warmup = (Warmup){.ticket = {.job = &warmup->job,
                                  .on_done = on_computed,
                                  .priority = PRIORITY_COUNT,
                                  .arrival = clock_now(),
                                  .deadline = NEVER,
                                  .goes_alone = true},
                       .on_done = on_done,
                       .context = context,
                       .list_mutex = &warmer->mutex};
    if (!admit(warmer, &warmup->job, model))
        return false;
    pthread_mutex_lock(&warmer->mutex);
    LIST_INSERT_HEAD(&warmer->under_way, warmup, link);
    warmup->ticket.cancelled = warmer->stopping;
    pthread_mutex_unlock(&warmer->mutex);
    scheduler_submit(warmer->scheduler, &warmup->ticket);
    return true;
}

static void warm_next(Warmer *warmer);

static void on_warmed(void *context) {
    Warmer *warmer = context;
    warmer->running = false;
    warm_next(warmer);
}

static void warm_next(Warmer *warmer) {
    while (!warmer->running && !warmer->stopping) {
        Model *model = models_take_cold(warmer->models);
        if (!model)
            break;
        warmer->running = warmer_run(warmer, &warmer->warmup, model, on_warmed, warmer);
        model_release(model);
    }
    // Packing has freed the weights as they were read.
    if (warmer->starting && !warmer->running) {
        budget_trim();
        warmer->starting = false;
    }
}

void warmer_start(Warmer *warmer) {
    warmer->starting = true;
    warm_next(warmer);
}

static void on_wake(uv_async_t *handle) {
    warm_next(handle->data);
}

void warmer_wake(void *warmer) {
    uv_async_send(&((Warmer *)warmer)->wake);
}

void warmer_init(Warmer *warmer, uv_loop_t *loop) {
    *warmer = (Warmer){.mutex = PTHREAD_MUTEX_INITIALIZER};
    uv_async_init(loop, &warmer->wake, on_wake);
    warmer->wake.data = warmer;
}

void warmer_stop(Warmer *warmer) {
    warmer->stopping = true;
    pthread_mutex_lock(&warmer->mutex);
    for (Warmup *warmup = LIST_FIRST(&warmer->under_way); warmup; warmup = LIST_NEXT(warmup, link))
        scheduler_cancel(warmer->scheduler, &warmup->ticket);
    pthread_mutex_unlock(&warmer->mutex);
}

void warmer_close(Warmer *warmer) {
    warmer_stop(warmer);
    while (warmer->running)
        uv_run(warmer->wake.loop, UV_RUN_ONCE);
    uv_close((uv_handle_t *)&warmer->wake, NULL);
}
