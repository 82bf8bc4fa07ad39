// The round trips of an upload between a pool thread, the loop and the engine.
#include "server/routes/tensors_arrival.h"

#include <stdlib.h>

#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "server/routes/routes.h"

// Conversions give way to jobs that somebody waits for.
enum { CONVERSION_PRIORITY = PRIORITY_COUNT };

// A merge up to this size comes before the answer, so that the directory is at rest by then. A
// larger one comes after it, as a client that gave up waiting would send its rows again.
enum { PROMPT_MERGE_BYTES = 64 << 20 };

// Before the body

static void clear_arrival(Arrival *arrival) {
    job_clear(&arrival->job);
    tensor_release(arrival->converter.result);
    bundle_release(arrival->bundle);
    memory_free(arrival->conversions);
    snapshot_release(arrival->snapshot);
    arrival->converter.result = NULL;
    arrival->bundle = NULL;
    arrival->conversions = NULL;
    arrival->snapshot = NULL;
    change_clear(&arrival->change);
    upload_clear(&arrival->upload);
}

static void merge(const Arrival *arrival, size_t max_bytes) {
    const Buffer *names = &arrival->grown;
    for (size_t at = 0; at < names->size; at += strlen(names->bytes + at) + 1)
        store_merge(arrival->service->store, names->bytes + at, max_bytes);
}

static void dispose(uv_work_t *work) {
    Arrival *arrival = work->data;
    clear_arrival(arrival);
    merge(arrival, SIZE_MAX);
    buffer_clear(&arrival->grown);
}

static void on_disposed(uv_work_t *work, int status) {
    (void)status;
    free(work->data);
}

// Off the loop, as an upload that broke off may leave gigabytes to free.
static void release_arrival(void *state) {
    Arrival *arrival = state;
    arrival->disposal.data = arrival;
    uv_queue_work(&loop_current()->uv, &arrival->disposal, dispose, on_disposed);
}

Arrival *arrival_open(Exchange *exchange, const ArrivalKind *kind, size_t announced, Error *error) {
    Service *service = exchange->context;
    Arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        error_set_out_of_memory(error);
        error_blame_storage(error);
        return NULL;
    }
    *arrival = (Arrival){.kind = kind, .exchange = exchange, .service = service};
    exchange->state = arrival;
    exchange->release = release_arrival;
    if (store_check_writable(service->store, error) && upload_begin(exchange, announced, error))
        return arrival;
    error_blame_storage(error);
    return NULL;
}

// Reading

static Bundle *read_bundle(Arrival *arrival, Error *error) {
    Exchange *exchange = arrival->exchange;
    char name[MAX_NAME_LENGTH + 1];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(exchange->name, "/"), exchange->name);
    Source file;
    if (!upload_open(exchange, &file, error))
        return NULL;
    if (arrival->upload.format == FILE_NPZ)
        return bundle_read_npz(name, &file, arrival->service->config->max_body, error);
    if (arrival->upload.format != FILE_JSON)
        return bundle_read(name, arrival->upload.format, &file, error);
    Lookup lookup;
    lookup_open(&lookup, arrival->service->models, &arrival->change.sources);
    Body body;
    Tensor *tensor = payload_open(exchange, &arrival->headers, &body, error)
                         ? request_read_tensor(body, &lookup.catalog, error)
                         : NULL;
    payload_close(&body);
    lookup_close(&lookup, error);
    return bundle_of(name, NULL, tensor, error);
}

static bool read_and_plan(Arrival *arrival, Error *error) {
    arrival->bundle = read_bundle(arrival, error);
    buffer_clear(&arrival->exchange->body);
    if (!arrival->bundle)
        return false;
    arrival->conversions = memory_alloc_zeroed(arrival->bundle->count * sizeof(Conversion));
    return (arrival->conversions || fail_out_of_memory(error)) &&
           arrival->kind->plan(arrival, error);
}

// Converting

static bool collect(Arrival *arrival, Error *error) {
    Converter *converter = &arrival->converter;
    if (arrival->job.error.code)
        *error = arrival->job.error;
    if (error->code || !converter_collect(converter, &arrival->job, error))
        return false;
    job_clear(&arrival->job);
    arrival->job = (Job){0};
    if (converter->done) {
        tensor_release(converter->source);
        arrival->bundle->members[arrival->next++].tensor = converter->result;
        *converter = (Converter){0};
    }
    return true;
}

// Leaves the job empty once nothing is left to convert.
static bool prepare_job(Arrival *arrival, Error *error) {
    const Bundle *bundle = arrival->bundle;
    while (arrival->next < bundle->count &&
           conversion_is_none(&arrival->conversions[arrival->next]))
        arrival->next++;
    if (arrival->next == bundle->count)
        return true;
    arrival->converter.conversion = arrival->conversions[arrival->next];
    arrival->converter.source = bundle->members[arrival->next].tensor;
    return converter_prepare(&arrival->converter, &arrival->job, error) &&
           engine_admit(arrival->service->engine, &arrival->job, SIZE_MAX, error);
}

static bool convert(Arrival *arrival, Error *error) {
    if ((!arrival->job.plan || collect(arrival, error)) && prepare_job(arrival, error))
        return true;
    error_blame_storage(error);
    const Conversion *conversion = &arrival->conversions[arrival->next];
    const char *field = conversion->quantize ? "quantize" : conversion->dtype ? "to" : "normalize";
    return fail(error, error->code, field, "cannot convert \"%.140s\": %s",
                arrival->bundle->members[arrival->next].name, error->message);
}

// The round trips

// Works until the engine is needed or all is done.
static void advance(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    Error *error = &exchange->error;
    if (!error->code && (arrival->bundle || read_and_plan(arrival, error)) &&
        convert(arrival, error)) {
        if (arrival->job.plan)
            return;
        arrival->kind->store(arrival, error);
    }
    error_blame_storage(error);
    clear_arrival(arrival);
    merge(arrival, PROMPT_MERGE_BYTES);
    if (arrival->grown.size == 0)
        budget_drop_spares();
}

static void submit_or_answer(Exchange *exchange);

static void on_converted(Ticket *ticket) {
    Arrival *arrival = (Arrival *)((char *)ticket - offsetof(Arrival, ticket));
    chores_run(&arrival->service->chores, arrival->exchange, advance, submit_or_answer);
}

static void submit_or_answer(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    if (!arrival->job.plan) {
        exchange_answer(exchange);
        return;
    }
    arrival->ticket = (Ticket){.job = &arrival->job,
                               .priority = CONVERSION_PRIORITY,
                               .arrival = clock_now(),
                               .deadline = NEVER,
                               .cancelled = arrival->client_left,
                               .on_done = on_converted};
    scheduler_submit(arrival->service->scheduler, &arrival->ticket);
}

// Ends a conversion, and so the upload. One that is read and needs no more of the engine is stored.
static void on_client_left(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    arrival->client_left = true;
    scheduler_cancel(arrival->service->scheduler, &arrival->ticket);
}

static void decode(Exchange *exchange) {
    read_and_plan(exchange->state, &exchange->error);
}

static void go_on(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    chores_run(&arrival->service->chores, exchange, advance, submit_or_answer);
}

// A .npy or .safetensors file is used as it lies. A .npz file takes about as long as JSON.
static double cost_to_decode(const Arrival *arrival) {
    const TensorUpload *upload = &arrival->upload;
    if (upload->format == FILE_NPZ)
        return payload_cost_to_parse(upload->draft.size + arrival->exchange->body.size);
    return upload->format == FILE_JSON ? payload_cost_to_read(arrival->exchange) : 0;
}

void upload_tensors(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    arrival->headers = payload_headers(exchange);
    exchange->on_client_left = on_client_left;
    Effort effort = {.cost = cost_to_decode(arrival)};
    if (effort.cost > MOST_CHORE_COST)
        exchange_work(exchange, effort, decode, go_on);
    else
        go_on(exchange);
}
