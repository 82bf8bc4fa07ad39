// A model's way into the store, and PUT /v1/models/NAME, which is one of its entrances.
#include <stdlib.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/models.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"

static void dispose(uv_work_t *work) {
    upload_clear(&((ModelUpload *)work->data)->file);
}

static void on_disposed(uv_work_t *work, int status) {
    (void)status;
    free(work->data);
}

// Off the loop, as an upload that broke off may leave gigabytes to free.
static void release_upload(void *state) {
    ModelUpload *upload = state;
    upload->disposal.data = upload;
    uv_queue_work(&loop_current()->uv, &upload->disposal, dispose, on_disposed);
}

bool models_begin_put(Exchange *exchange, const ModelCodec *codec, Error *error) {
    ModelUpload *upload = calloc(1, sizeof *upload);
    if (!upload)
        return fail_out_of_memory(error);
    upload->codec = codec;
    upload->service = exchange->context;
    exchange->state = upload;
    exchange->release = release_upload;
    models_resolve_path(exchange);
    return changes_begin(exchange, MODEL_NAMES, &upload->change, error);
}

static void stage_upload(Exchange *exchange) {
    ModelUpload *upload = exchange->state;
    upload->model = upload->codec->stage(exchange, upload, &exchange->error);
    error_blame_storage(&exchange->error);
    buffer_clear(&exchange->body);
    upload_clear(&upload->file);
    if (!upload->model)
        change_clear(&upload->change);
}

static void commit_upload(Exchange *exchange) {
    const Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    bool was_from_files = !upload->model->steps;
    if (!exchange->error.code && change_commit(&upload->change, &exchange->error)) {
        const Holding *model = snapshot_find(upload->change.after, MODEL_NAMES, exchange->name);
        models_set_loaded(service->models, model->name, true, &(Error){0});
        upload->codec->write_reply(&exchange->reply, model);
        changes_set_revision(exchange, model->revision);
        LOG(service->log, LOG_INFO, "stored", {"model", .text = model->name},
            {"revision", .text = exchange->revision});
    }
    change_clear(&upload->change);
    if (was_from_files)
        budget_trim();
}

static void commit(void *exchange) {
    Service *service = ((Exchange *)exchange)->context;
    chores_run(&service->chores, exchange, commit_upload, exchange_answer);
}

// The old model serves until the new one is packed. After an errand that was cut short, the commit
// only frees what was staged.
static void warm_upload(Exchange *exchange) {
    Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    if (!upload->model)
        exchange_answer(exchange);
    else if (exchange->error.code ||
             !warmer_run(&service->warmer, &upload->warmup, upload->model, commit, exchange))
        commit(exchange);
}

void models_serve_put(Exchange *exchange, bool is_long) {
    Service *service = exchange->context;
    Effort effort = {.cost = payload_cost_to_read(exchange)};
    if (is_long)
        chores_run(&service->readings, exchange, stage_upload, warm_upload);
    else if (effort.cost > MOST_CHORE_COST)
        exchange_work(exchange, effort, stage_upload, warm_upload);
    else
        chores_run(&service->chores, exchange, stage_upload, warm_upload);
}

Model *models_stage_steps(Exchange *exchange, Body text, Error *error) {
    ModelUpload *upload = exchange->state;
    ModelFile file = {STEPS_FILE,
                      .contents = {.bytes = text.bytes ? text.bytes : "", .size = text.size}};
    return options_forbid(&upload->options, OPTION_TO,
                          "is for ONNX files; a list of steps takes no query parameter", error)
               ? change_put_model(&upload->change, exchange->name,
                                  &(ModelSource){MODEL_OF_STEPS, "", &file, 1}, NULL, error)
               : NULL;
}

Model *models_stage_files(Exchange *exchange, const ModelFile *files, size_t count, Error *error) {
    ModelUpload *upload = exchange->state;
    OptionsText options = options_text(&upload->options);
    return change_put_model(&upload->change, exchange->name,
                            &(ModelSource){MODEL_OF_FILES, options.text, files, count},
                            &(Uploaded){&upload->file.draft, &upload->file.mapping}, error);
}

// PUT

static Model *stage_body(Exchange *exchange, ModelUpload *upload, Error *error) {
    ModelFile file = {.name = ONNX_FILE};
    if (!upload_open(exchange, &file.contents, error))
        return NULL;
    if (upload->file.format == FILE_ONNX)
        return models_stage_files(exchange, &file, 1, error);
    return models_stage_steps(exchange, payload_body(exchange), error);
}

static bool read_query(const Exchange *exchange, ModelOptions *options, Error *error) {
    const char *known[FIRST_TEXT_OPTION + 1] = {0};
    memcpy(known, OPTION_NAMES, FIRST_TEXT_OPTION * sizeof *known);
    if (!exchange_check_query_among(exchange, known, error))
        return false;
    for (Option option = 0; option < FIRST_TEXT_OPTION; option++) {
        const char *value = exchange_parameter(exchange, OPTION_NAMES[option]);
        if (value && !options_set(options, option, value, strlen(value), error))
            return false;
    }
    return options_check(options, error);
}

static bool begin(Exchange *exchange, size_t announced, Error *error) {
    static const ModelCodec CODEC = {stage_body, listing_write_model};
    if (!models_begin_put(exchange, &CODEC, error))
        return false;
    ModelUpload *upload = exchange->state;
    upload->file.sniff = sniff_model;
    bool begun =
        read_query(exchange, &upload->options, error) && upload_begin(exchange, announced, error);
    error_blame_storage(error);
    return begun;
}

// A list of steps is bound by --max-body, like any JSON.
static bool take(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    const TensorUpload *file = exchange->state;
    return upload_take(exchange, bytes, size, error) &&
           (file->format != FILE_JSON || !file->sniffed ||
            exchange_check_body_size(exchange, size_max(file->announced, exchange->body.size),
                                     error));
}

const Intake MODEL_INTAKE = {begin, take};

void put_model(Exchange *exchange) {
    const TensorUpload *file = exchange->state;
    models_serve_put(exchange, file->format == FILE_ONNX);
}
