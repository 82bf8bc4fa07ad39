// The stages follow in the order of this file.
#include "server/text/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"

// Of one core. Less work than the last is not worth a second thread.
static const double BYTES_PER_US = 10, US_PER_TEXT = 1, US_PER_TOKENISER = 1000;

static void queue_jobs(TextRun *run);
static void on_computed(Ticket *ticket);

static void stop(TextRun *run, const Error *error) {
    if (!run->error.code)
        run->error = *error;
    for (size_t i = 0; i < run->tokeniser_count; i++)
        errands_cancel(run->service->errands, &run->tokenisers[i].errand);
    for (Portion *portion = run->portions; portion < run->portions + JOBS_AT_ONCE; portion++)
        if (portion->run)
            scheduler_cancel(run->service->scheduler, &portion->ticket);
}

void text_run_cancel(TextRun *run) {
    if (run->under_way > 0)
        stop(run, &(Error){ERROR_DEADLINE_EXCEEDED, .message = "the client left"});
}

// Tokenising

// Each tokeniser takes the next input that is left, so long and short texts even out.
static void tokenise(TextRun *run, Tokenising *own) {
    const TextModel *model = model_as_text(run->model);
    for (size_t i; pace() && (i = atomic_fetch_add(&run->next_to_tokenise, 1)) < run->count;)
        if (!text_model_tokenise(model, &run->inputs[i], &run->rules, &run->result.tokens[i],
                                 &own->error)) {
            own->failed_input = i;
            atomic_store(&run->next_to_tokenise, run->count);
        }
}

static void blame_input(TextRun *run, size_t index, const Error *cause) {
    char field[FIELD_SIZE];
    snprintf(field, sizeof field, "%s[%zu]", run->field, index);
    error_set(&run->error, cause->code, field, "%s: %s", field, cause->message);
}

static void on_tokenised(TextRun *run) {
    const Tokenising *first = NULL;
    for (const Tokenising *own = run->tokenisers; own < run->tokenisers + run->tokeniser_count;
         own++)
        if (own->error.code && (!first || own->failed_input < first->failed_input))
            first = own;
    if (first && !run->error.code)
        blame_input(run, first->failed_input, &first->error);
    run->tokeniser_count = 0;
    run->computed_at = clock_now();
    run->tokenise_ns = run->computed_at - run->started_at;
    for (size_t i = 0; i < run->count; i++) {
        run->result.token_count += run->result.tokens[i].count;
        run->result.cut_count += run->result.tokens[i].was_cut;
    }
    if (run->only_tokenises)
        run->on_done(run);
    else
        queue_jobs(run);
}

static void do_errand(Errand *errand) {
    tokenise(errand->context, (Tokenising *)errand);
}

static void on_errand_done(Errand *errand) {
    static const Error NO_THREAD = {ERROR_OUT_OF_MEMORY,
                                    .message = "no thread could be started; try again"};
    static const Error EXPIRED = {ERROR_DEADLINE_EXCEEDED,
                                  .message = "the timeout passed while the texts were tokenised"};
    TextRun *run = errand->context;
    if (errand->fate != ERRAND_WANTED)
        stop(run, errand->fate == ERRAND_NO_THREAD ? &NO_THREAD : &EXPIRED);
    if (--run->under_way == 0)
        on_tokenised(run);
}

static double cost_to_tokenise(const TextRun *run) {
    double bytes = 0;
    for (const TextInput *input = run->inputs; input < run->inputs + run->count; input++)
        bytes += (double)(input->text.size + input->pair.size + input->id_count);
    return bytes / BYTES_PER_US + US_PER_TEXT * (double)run->count;
}

static bool allocate(TextRun *run, size_t tokenisers) {
    Shape shape = {2, {run->count, model_as_text(run->model)->width}};
    run->tokenisers = calloc(tokenisers, sizeof *run->tokenisers);
    run->result.tokens = memory_alloc_zeroed(run->count * sizeof(Tokens));
    if (!run->tokenisers || !run->result.tokens)
        return fail_out_of_memory(&run->error);
    return run->only_tokenises ||
           (run->result.rows = tensor_create(DTYPE_FP32, &shape, &run->error)) != NULL;
}

void text_run_start(Service *service, TextRun *run) {
    run->service = service;
    usage_name(run->usage, SUBJECT_MODEL, run->model->name);
    run->started_at = clock_now();
    run->priority = run->priority ? run->priority : DEFAULT_PRIORITY;
    double cost = cost_to_tokenise(run);
    size_t most = size_min((size_t)engine_info(service->engine)->threads, MAX_TOKENISERS);
    size_t count = size_min(1 + (size_t)(cost / US_PER_TOKENISER), size_min(most, run->count));
    if (!allocate(run, count)) {
        run->on_done(run);
        return;
    }
    run->tokeniser_count = count;
    if (cost <= LIGHT_COST) {
        tokenise(run, run->tokenisers);
        on_tokenised(run);
        return;
    }
    run->under_way = count;
    for (size_t i = 0; i < count; i++) {
        Errand *errand = &run->tokenisers[i].errand;
        *errand = (Errand){.work = do_errand,
                           .on_done = on_errand_done,
                           .context = run,
                           .arrival = run->started_at};
        errands_submit(service->errands, errand,
                       (Effort){cost / (double)count, run->priority, run->timeout_us});
    }
}

// Computing

// A text that is longer than the limit is a job of its own.
static size_t count_fitting(const Tokens *texts, size_t left, size_t max_rows) {
    size_t count = 1, rows = text_rows(texts);
    while (count < left && (rows += text_rows(&texts[count])) <= max_rows)
        count++;
    return count;
}

static void queue_job(TextRun *run, Portion *portion) {
    Service *service = run->service;
    const Config *config = service->config;
    const Tokens *texts = run->result.tokens + run->next_to_queue;
    size_t count = count_fitting(texts, run->count - run->next_to_queue, service->max_batch_tokens);
    *portion = (Portion){.first = run->next_to_queue};
    run->next_to_queue += count;
    Error error;
    if (!text_model_start_job(model_as_text(run->model), texts, count, &run->rules, &portion->job,
                              &error) ||
        !model_admit(run->model, false, service->engine, &portion->job, config->max_result,
                     &error)) {
        job_clear(&portion->job);
        stop(run, &error);
        return;
    }
    portion->run = run;
    portion->ticket = (Ticket){
        .job = &portion->job,
        .on_done = on_computed,
        .priority = run->priority,
        .arrival = clock_now(),
        .deadline = run->timeout_us
                        ? size_add(run->started_at, size_mul(run->timeout_us, NS_PER_US))
                        : NEVER,
        .max_rows = service->max_batch_tokens,
    };
    run->under_way++;
    // A job with weights is never trivial, so it cannot come back during this call.
    scheduler_submit(service->scheduler, &portion->ticket);
}

static void queue_jobs(TextRun *run) {
    for (Portion *portion = run->portions; portion < run->portions + JOBS_AT_ONCE; portion++)
        if (!portion->run && !run->error.code && run->next_to_queue < run->count)
            queue_job(run, portion);
    if (run->under_way > 0)
        return;
    Usage *usage = run->usage;
    usage->rows = run->count;
    usage->tokens += run->result.token_count;
    usage->cut_texts += run->result.cut_count;
    usage->compute_ns += run->compute_ns;
    uint64_t waited_ns = clock_now() - run->started_at - run->tokenise_ns;
    usage->queue_ns += waited_ns - size_min(run->compute_ns, waited_ns);
    run->on_done(run);
}

static void take_rows(TextRun *run, const Portion *portion) {
    static const Error NOT_FINITE = {
        ERROR_INTERNAL, .message = "the model gave a value that is not finite; its weights may be "
                                   "damaged, or too large for the dtype that it was loaded in"};
    const Tensor *output = job_output(&portion->job, 0);
    const float *values = output->data;
    size_t width = shape_columns(&output->shape), count = shape_count(&output->shape), finite = 0;
    while (finite < count && isfinite(values[finite]))
        finite++;
    memcpy((float *)run->result.rows->data + portion->first * width, values, tensor_bytes(output));
    if (finite < count && !run->error.code)
        blame_input(run, portion->first + finite / width, &NOT_FINITE);
}

static void on_computed(Ticket *ticket) {
    Portion *portion = (Portion *)ticket;
    TextRun *run = portion->run;
    Metrics *metrics = &run->service->metrics;
    portion->run = NULL;
    run->under_way--;
    // Two jobs of one run may share a batch, whose time must count once.
    uint64_t now = clock_now();
    run->compute_ns += size_min(ticket->compute_ns, now - run->computed_at);
    run->computed_at = now;
    if (ticket->stacked_rows)
        metrics_count_batch(metrics, ticket->stacked_rows, run->usage, SUBJECT_MODEL);
    if (portion->job.error.code) {
        stop(run, &portion->job.error);
    } else {
        metrics_count_job(metrics, &portion->job.cost,
                          as_seconds(now - ticket->arrival - ticket->compute_ns),
                          as_seconds(ticket->compute_ns));
        take_rows(run, portion);
    }
    job_clear(&portion->job);
    queue_jobs(run);
}

void text_run_clear(TextRun *run) {
    for (size_t i = 0; run->result.tokens && i < run->count; i++)
        memory_free(run->result.tokens[i].tokens);
    memory_free(run->result.tokens);
    tensor_release(run->result.rows);
    free(run->tokenisers);
    run->tokenisers = NULL;
    run->result.tokens = NULL;
    run->result.rows = NULL;
}
