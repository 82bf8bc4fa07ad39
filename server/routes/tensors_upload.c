// PUT of tensors and POST of rows: read on a pool thread, convert on the engine, then store.
#include <stdlib.h>
#include <string.h>

#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "compute/tensor/append.h"
#include "proto/v1/reply.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/routes/tensors_intake.h"
#include "server/routes/tensors_listing.h"
#include "server/service.h"

// Conversions give way to jobs that somebody waits for.
enum { CONVERSION_PRIORITY = PRIORITY_COUNT };

// The reply to an append, with a name that is all escapes.
enum { SUMMARY_BYTES = 8 * NAME_SIZE };

typedef struct {
    TensorUpload upload; // first: see tensors_intake.h
    Exchange *exchange;
    Service *service;
    PayloadHeaders headers;
    bool appends, client_left;
    AppendTarget target; // of an append

    Bundle *bundle;
    Conversion conversion;
    size_t next; // the member that is being converted
    Converter converter;
    Job job; // has an input while it waits for the engine, or has come back
    Ticket ticket;
    uv_work_t disposal;
} Arrival;

// Before the body

static void clear_arrival(Arrival *arrival) {
    job_clear(&arrival->job);
    tensor_release(arrival->converter.result);
    tensor_release(arrival->target.tensor);
    bundle_destroy(arrival->bundle);
    arrival->converter.result = arrival->target.tensor = NULL;
    arrival->bundle = NULL;
    upload_clear(&arrival->upload);
}

static void dispose(uv_work_t *work) {
    clear_arrival(work->data);
}

static void on_disposed(uv_work_t *work, int status) {
    (void)status;
    free(work->data);
}

// Off the loop, as an upload that broke off may leave gigabytes to free.
static void release_arrival(void *state) {
    Arrival *arrival = state;
    arrival->disposal.data = arrival;
    uv_queue_work(&arrival->service->loop, &arrival->disposal, dispose, on_disposed);
}

static Arrival *open_arrival(Exchange *exchange, size_t announced, Error *error) {
    Service *service = exchange->context;
    Arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        error_set_out_of_memory(error);
        error_blame_storage(error);
        return NULL;
    }
    *arrival = (Arrival){.exchange = exchange, .service = service};
    exchange->state = arrival;
    exchange->release = release_arrival;
    if (store_check_writable(service->store, error) && upload_begin(exchange, announced, error))
        return arrival;
    error_blame_storage(error);
    return NULL;
}

static bool begin_tensors(Exchange *exchange, size_t announced, Error *error) {
    const char *values[CONVERSION_SETTING_COUNT];
    for (size_t i = 0; i < CONVERSION_SETTING_COUNT; i++)
        values[i] = exchange_parameter(exchange, CONVERSION_SETTINGS[i]);
    Arrival *arrival = open_arrival(exchange, announced, error);
    return arrival && exchange_check_query_among(exchange, CONVERSION_SETTINGS, error) &&
           store_check_name(exchange->name, error) &&
           conversion_read(values, &arrival->conversion, error);
}

static bool begin_rows(Exchange *exchange, size_t announced, Error *error) {
    Arrival *arrival = open_arrival(exchange, announced, error);
    if (!arrival)
        return false;
    arrival->appends = true;
    return exchange_check_query(exchange, NULL, error) &&
           store_find_target(arrival->service->store, exchange->name, &arrival->target, error) &&
           tensor_check_appendable(arrival->target.tensor, error);
}

const Intake TENSORS_INTAKE = {begin_tensors, upload_take}, ROWS_INTAKE = {begin_rows, upload_take};

// Reading

static Bundle *read_bundle(Arrival *arrival, Error *error) {
    Exchange *exchange = arrival->exchange;
    const char *name = arrival->appends ? "rows" : exchange->name;
    Source file;
    if (!upload_open(exchange, &file, error))
        return NULL;
    if (arrival->upload.format == FILE_NPZ)
        return bundle_read_npz(name, &file, arrival->service->config->max_body, error);
    if (arrival->upload.format != FILE_JSON)
        return bundle_read(name, arrival->upload.format, &file, error);
    Catalog catalog = store_catalog(arrival->service->store);
    Body body;
    Tensor *tensor = payload_open(exchange, &arrival->headers, &body, error)
                         ? request_read_tensor(body, &catalog, error)
                         : NULL;
    payload_close(&body);
    return bundle_of(name, NULL, tensor, error);
}

// Settles how the rows are converted, and gives one row that came without its axis that axis.
static bool fit_rows(Arrival *arrival, Error *error) {
    const Tensor *target = arrival->target.tensor;
    Tensor **rows = &arrival->bundle->members[0].tensor;
    if (arrival->bundle->skipped.first.code)
        return fail(error, ERROR_INVALID_DATA, NULL, "%s", arrival->bundle->skipped.first.message);
    if (arrival->bundle->count > 1)
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "this file holds %zu tensors; send the rows as one", arrival->bundle->count);
    if ((*rows)->as_fp64 && target->dtype == DTYPE_FP64) {
        Tensor *wide = tensor_retain((*rows)->as_fp64);
        tensor_release(*rows);
        *rows = wide;
    }
    bool bare = (*rows)->as_fp64;
    if ((*rows)->shape.rank + 1 == target->shape.rank && !tensor_is_quantised(*rows)) {
        Shape shape = {target->shape.rank, {1}};
        memcpy(shape.dims + 1, (*rows)->shape.dims, (MAX_RANK - 1) * sizeof(size_t));
        Tensor *row = tensor_reshape(*rows, &shape, error);
        if (!row)
            return false;
        tensor_release(*rows);
        *rows = row;
    }
    Conversion *conversion = &arrival->conversion;
    if (!strchr(arrival->exchange->name, '/') || conversion_suits(*rows))
        *conversion = arrival->target.conversion;
    if (!conversion->dtype && (bare || conversion->normalize) && dtype_is_float(target->dtype) &&
        !tensor_is_quantised(target))
        conversion->dtype = target->dtype;
    return true;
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
    if (conversion_is_none(&arrival->conversion))
        return true;
    while (bundle->has_keys && !arrival->appends && arrival->next < bundle->count &&
           !conversion_suits(bundle->members[arrival->next].tensor))
        arrival->next++;
    if (arrival->next == bundle->count)
        return true;
    arrival->converter.conversion = arrival->conversion;
    arrival->converter.source = bundle->members[arrival->next].tensor;
    return converter_prepare(&arrival->converter, &arrival->job, error) &&
           engine_admit(arrival->service->engine, &arrival->job, SIZE_MAX, error);
}

static bool convert(Arrival *arrival, Error *error) {
    if ((!arrival->job.program.input || collect(arrival, error)) && prepare_job(arrival, error))
        return true;
    error_blame_storage(error);
    const char *field = arrival->conversion.quantize ? "quantize"
                        : arrival->conversion.dtype  ? "to"
                                                     : "normalize";
    return fail(error, error->code, field, "cannot convert \"%.140s\": %s",
                arrival->bundle->members[arrival->next].name, error->message);
}

// Storing

static void store_tensors(Arrival *arrival, Error *error) {
    Exchange *exchange = arrival->exchange;
    Bundle *bundle = arrival->bundle;
    arrival->bundle = NULL;
    // A file that gemmd wrote goes on being converted as it was.
    if (!conversion_is_none(&arrival->conversion))
        bundle->conversion = arrival->conversion;

    Listing listing = {.out = &exchange->reply, .name = exchange->name};
    for (size_t i = 0; i < bundle->count; i++)
        listing_add(&listing, bundle->members[i].name, bundle->members[i].tensor);
    listing_end(&listing);
    skipped_write(&bundle->skipped, &exchange->reply);
    const Tensor *first = bundle->members[0].tensor;
    ShapeText shape = shape_text(&first->shape);
    const LogField lone[] = {{"name", .text = exchange->name},
                             {"dtype", .text = dtype_name(first->dtype)},
                             {"shape", .text = shape.text},
                             {0}};
    const LogField file[] = {lone[0], {"tensors", .number = (double)bundle->count}, {0}};
    const LogField *fields = bundle->has_keys ? file : lone;
    TensorUpload *upload = &arrival->upload;
    if (exchange->reply.failed) {
        bundle_destroy(bundle);
        error_set_out_of_memory(error);
    } else if (store_put(arrival->service->store, bundle, &upload->draft, &upload->mapping,
                         error)) {
        log_write(arrival->service->log, LOG_INFO, "stored", fields);
    }
}

static void store_rows(Arrival *arrival, Error *error) {
    Exchange *exchange = arrival->exchange;
    Tensor *rows = arrival->bundle->members[0].tensor;
    // First, as a client that got an error would send the rows again.
    if (!buffer_reserve(&exchange->reply, SUMMARY_BYTES))
        error_set_out_of_memory(error);
    if (error->code ||
        !store_append(arrival->service->store, exchange->name, rows, &arrival->target, error))
        return;
    const Tensor *grown = arrival->target.tensor;
    reply_write_tensor_summary(&exchange->reply, exchange->name, grown);
    exchange->reply.size--; // reopens the object
    buffer_printf(&exchange->reply, ",\"first_index\":%zu}\n",
                  grown->shape.dims[0] - rows->shape.dims[0]);
}

// The round trips between a pool thread, the loop and the engine

// Works until the engine is needed or all is done.
static void advance(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    Error *error = &exchange->error;
    if (!arrival->bundle) {
        arrival->bundle = read_bundle(arrival, error);
        buffer_clear(&exchange->body);
        if (arrival->bundle && arrival->appends)
            fit_rows(arrival, error);
    }
    if (arrival->bundle && !error->code && convert(arrival, error)) {
        if (arrival->job.program.input)
            return;
        (arrival->appends ? store_rows : store_tensors)(arrival, error);
    }
    error_blame_storage(error);
    clear_arrival(arrival);
    if (!arrival->appends)
        budget_drop_spares();
}

static void submit_or_answer(Exchange *exchange);

static void on_converted(Ticket *ticket) {
    Arrival *arrival = (Arrival *)((char *)ticket - offsetof(Arrival, ticket));
    chores_run(&arrival->service->chores, arrival->exchange, advance, submit_or_answer);
}

static void submit_or_answer(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    if (!arrival->job.program.input) {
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

// Ends a conversion, and so the upload. One that needs no more of the engine is still stored.
static void on_client_left(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    arrival->client_left = true;
    scheduler_cancel(arrival->service->scheduler, &arrival->ticket);
}

void upload_tensors(Exchange *exchange) {
    Arrival *arrival = exchange->state;
    arrival->headers = payload_headers(exchange);
    exchange->on_client_left = on_client_left;
    chores_run(&arrival->service->chores, exchange, advance, submit_or_answer);
}
