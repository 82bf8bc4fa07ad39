// A warm-up is a job of the lowest priority that only packs weights, each of them once.
#include "server/models/warmer.h"

#include <string.h>

#include "compute/base/clock.h"

enum { MAX_INPUT_VALUES = 1 << 20 };

// The steps are typed for an input, which says what form of the weights they will want.
static bool admit(const Warmer *warmer, Job *job, const Model *model, const Shape *shape) {
    Error ignored;
    StepList list = {0};
    if (shape_count(shape) <= MAX_INPUT_VALUES)
        list.input = tensor_create(model->signature.input_dtype, shape, &ignored);
    if (list.input)
        memset(list.input->data, 0, tensor_bytes(list.input));
    job->only_packs = true;
    bool admitted = list.input && model_apply(model, &list, &ignored) &&
                    steps_admit(warmer->engine, &list, job, warmer->max_result, &ignored) &&
                    job->cost.weights;
    steps_clear(&list);
    if (!admitted)
        job_clear(job);
    return admitted;
}

static void on_computed(Ticket *ticket) {
    Warmup *warmup = (Warmup *)ticket;
    job_clear(&warmup->job);
    warmup->on_done(warmup->context);
}

bool warmer_run(const Warmer *warmer, Warmup *warmup, const Model *model,
                void (*on_done)(void *context), void *context) {
    *warmup = (Warmup){.ticket = {.job = &warmup->job,
                                  .on_done = on_computed,
                                  .priority = PRIORITY_COUNT,
                                  .arrival = clock_now(),
                                  .deadline = NEVER,
                                  .goes_alone = true},
                       .on_done = on_done,
                       .context = context};
    // Some steps take only the declared number of rows.
    Shape declared = signature_fill_shape(model->signature.input_shape, 1), row = declared;
    for (int axis = 0; axis < row.rank - 1; axis++)
        row.dims[axis] = 1;
    if (!admit(warmer, &warmup->job, model, &row) && !admit(warmer, &warmup->job, model, &declared))
        return false;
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
    warmer->starting &= warmer->running;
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
    *warmer = (Warmer){0};
    uv_async_init(loop, &warmer->wake, on_wake);
    warmer->wake.data = warmer;
}

void warmer_close(Warmer *warmer) {
    warmer->stopping = true;
    if (warmer->running)
        scheduler_cancel(warmer->scheduler, &warmer->warmup.ticket);
    while (warmer->running)
        uv_run(warmer->wake.loop, UV_RUN_ONCE);
    uv_close((uv_handle_t *)&warmer->wake, NULL);
}
