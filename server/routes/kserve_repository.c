// Triton's model repository. The repository is the stored models, and a load may add to them.
#include <string.h>

#include "compute/base/memory.h"
#include "proto/kserve/metadata.h"
#include "proto/kserve/repository.h"
#include "server/routes/models.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    Buffer *out;
    bool ready_only;
    size_t count;
} Index;

static void list_one(void *context, const Model *model, const ModelStatus *status) {
    Index *index = context;
    if (index->ready_only && status->unloaded)
        return;
    buffer_append(index->out, ",", index->count++ > 0);
    metadata_write_index_entry(index->out, model, !status->unloaded);
}

static void write_index(Exchange *exchange) {
    const Service *service = exchange->context;
    Index index = {.out = &exchange->reply};
    if (!repository_read_index(payload_body(exchange), &index.ready_only, &exchange->error))
        return;
    buffer_append_text(index.out, "[");
    models_each(service->models, list_one, &index);
    buffer_append_text(index.out, "]\n");
}

void kserve_post_index(Exchange *exchange) {
    exchange_run(exchange, payload_is_heavy_to_read(exchange), write_index, exchange_answer);
}

static void write_state(Buffer *out, const char *name, bool loaded) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"load\":%s}\n", loaded ? "true" : "false");
}

static void set_loaded(Exchange *exchange, bool loaded) {
    const Service *service = exchange->context;
    if (!models_set_loaded(service->models, exchange->name, loaded, &exchange->error))
        return;
    write_state(&exchange->reply, exchange->name, loaded);
    LOG(service->log, LOG_INFO, loaded ? "loaded" : "unloaded", {"model", .text = exchange->name});
}

void kserve_post_unload(Exchange *exchange) {
    set_loaded(exchange, false);
    exchange_answer(exchange);
}

// A load's files as tensors that are not stored yet, and a catalog that looks there first.
typedef struct {
    Bundle *bundle; // NULL once the store has taken it over
    Draft draft;
} StagedFile;

typedef struct {
    StagedFile *files;
    size_t count;
    Catalog stored;
    size_t max_body;
} Staging;

static Tensor *find_staged(void *context, const char *name) {
    const Staging *staging = context;
    size_t length = strcspn(name, "/");
    for (size_t i = 0; i < staging->count; i++) {
        const Bundle *bundle = staging->files[i].bundle;
        if (strlen(bundle->name) == length && memcmp(bundle->name, name, length) == 0) {
            const BundleMember *member = bundle_find(bundle, name);
            return member ? tensor_retain(member->tensor) : NULL;
        }
    }
    return staging->stored.find_tensor(staging->stored.context, name);
}

static Bundle *read_file(const LoadFile *file, const Staging *staging, Error *error) {
    Source source = {.bytes = file->contents.bytes, .size = file->contents.size};
    FileFormat format;
    if (!store_check_name(file->name, error) ||
        !sniff_format(source.bytes, source.size, &format, error))
        return NULL;
    if (format == FILE_NPZ)
        return bundle_read_npz(file->name, &source, staging->max_body, error);
    if (format != FILE_JSON)
        return bundle_read(file->name, format, &source, error);
    Body body = {.bytes = source.bytes, .size = source.size};
    return bundle_of(file->name, NULL, request_read_tensor(body, &staging->stored, error), error);
}

static bool blame(const LoadFile *file, Error *error) {
    error_blame_storage(error);
    return repository_blame(file, error);
}

static bool stage(Staging *staging, const char *model_name, Load *load, Error *error) {
    for (; staging->count < load->file_count; staging->count++) {
        LoadFile *file = &load->files[staging->count];
        staging->files[staging->count].bundle = read_file(file, staging, error);
        if (!staging->files[staging->count].bundle)
            return blame(file, error);
        buffer_clear(&file->contents);
    }
    Catalog catalog = {.find_tensor = find_staged, .context = staging};
    Model *trial = model_read(model_name, load->config, &catalog, error);
    bool holds = trial;
    model_release(trial);
    return holds;
}

static bool store_staged(Store *store, const Staging *staging, const Load *load, Error *error) {
    for (size_t i = 0; i < staging->count; i++) {
        StagedFile *file = &staging->files[i];
        if (!(file->bundle = store_prepare(store, file->bundle, &file->draft, NULL, error)))
            return blame(&load->files[i], error);
    }
    for (size_t i = 0; i < staging->count; i++) {
        StagedFile *file = &staging->files[i];
        bool stored = store_commit(store, file->bundle, &file->draft, error);
        file->bundle = NULL;
        if (!stored)
            return blame(&load->files[i], error);
    }
    return true;
}

// All is checked and written before the first file replaces a tensor.
static bool store_files(Exchange *exchange, Load *load, Error *error) {
    const Service *service = exchange->context;
    if (load->file_count == 0)
        return true;
    Staging staging = {memory_alloc_zeroed(load->file_count * sizeof(StagedFile)),
                       .stored = store_catalog(service->store),
                       .max_body = service->config->max_body};
    bool done = (staging.files || fail_out_of_memory(error)) &&
                models_check_name(exchange->name, error) &&
                stage(&staging, exchange->name, load, error) &&
                store_staged(service->store, &staging, load, error);
    for (size_t i = 0; i < staging.count; i++) {
        bundle_destroy(staging.files[i].bundle);
        draft_close(&staging.files[i].draft);
    }
    memory_free(staging.files);
    return done;
}

// Without a definition there is nothing to store, and the reply is written here.
static Model *read_load(Exchange *exchange, Error *error) {
    const Service *service = exchange->context;
    Load load = {0};
    Model *model = NULL;
    if (repository_read_load(payload_body(exchange), &load, error)) {
        if (!load.config.bytes)
            set_loaded(exchange, true);
        else if (store_files(exchange, &load, error))
            model = models_read(service->models, exchange->name, load.config, error);
    }
    error_blame_storage(error);
    repository_load_clear(&load);
    return model;
}

static void write_loaded(Buffer *out, const Model *model) {
    write_state(out, model->name, true);
}

void kserve_post_load(Exchange *exchange) {
    static const ModelCodec CODEC = {read_load, write_loaded};
    models_serve_put(exchange, &CODEC);
}
