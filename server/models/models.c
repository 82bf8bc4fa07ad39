// A sorted list. The store's lock orders its changes, so whoever holds that may read it freely;
// the mutex is for lookups, and is held only for moments.
#include "server/models/models.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

typedef struct {
    Model *model;
    Model *proposed; // between the proposal of a tensor's change and its settling
    bool cold;
    ModelStatus status;
} Entry;

struct Models {
    Store *store;
    Catalog tensors;
    void (*on_cold)(void *context);
    void *context;
    pthread_mutex_t mutex;
    Entry *entries;
    size_t count;
};

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const Entry *)entry)->model->name);
}

static Entry *find_entry(const Models *models, const char *name) {
    return models->count
               ? bsearch(name, models->entries, models->count, sizeof(Entry), compare_name)
               : NULL;
}

static bool fail_unknown(const char *name, const char *field, Error *error) {
    return fail(error, ERROR_NOT_FOUND, field,
                "no model is stored as \"%.140s\"; GET /v1/models lists those that are", name);
}

static Model *find(Models *models, const char *name, const char *field, bool *unloaded,
                   Error *error) {
    pthread_mutex_lock(&models->mutex);
    const Entry *entry = find_entry(models, name);
    Model *model = entry ? model_retain(entry->model) : NULL;
    *unloaded = entry && entry->status.unloaded;
    pthread_mutex_unlock(&models->mutex);
    if (!model)
        fail_unknown(name, field, error);
    return model;
}

Model *models_find(Models *models, const char *name, const char *field, Error *error) {
    return find(models, name, field, &(bool){false}, error);
}

Model *models_find_loaded(Models *models, const char *name, const char *field, Error *error) {
    bool unloaded;
    Model *model = find(models, name, field, &unloaded, error);
    if (!unloaded)
        return model;
    model_release(model);
    error_set(error, ERROR_NOT_FOUND, field,
              "the model \"%s\" is unloaded; POST /v2/repository/models/%s/load brings it back",
              name, name);
    return NULL;
}

bool models_set_loaded(Models *models, const char *name, bool loaded, Error *error) {
    pthread_mutex_lock(&models->mutex);
    Entry *entry = find_entry(models, name);
    if (entry)
        entry->status.unloaded = !loaded;
    pthread_mutex_unlock(&models->mutex);
    return entry || fail_unknown(name, "name", error);
}

void models_count(Models *models, const char *name, const Sample *sample) {
    pthread_mutex_lock(&models->mutex);
    Entry *entry = find_entry(models, name);
    if (entry)
        statistics_add(&entry->status.statistics, sample);
    pthread_mutex_unlock(&models->mutex);
}

void models_each(Models *models, void (*visit)(void *context, const Model *, const ModelStatus *),
                 void *context) {
    pthread_mutex_lock(&models->mutex);
    for (size_t i = 0; i < models->count; i++)
        visit(context, models->entries[i].model, &models->entries[i].status);
    pthread_mutex_unlock(&models->mutex);
}

static Model *find_for_job(void *models, const char *name, Error *error) {
    return models_find_loaded(models, name, "model", error);
}

Catalog models_catalog(Models *models) {
    Catalog catalog = models->tensors;
    catalog.find_model = find_for_job;
    catalog.models = models;
    return catalog;
}

bool models_check_name(const char *name, Error *error) {
    return store_check_name(name, error) &&
           (strcmp(name, "stats") != 0 ||
            fail(error, ERROR_INVALID_VALUE, "name",
                 "\"stats\" is taken by the route /v2/models/stats; choose another name"));
}

Model *models_read(Models *models, const char *name, Body body, Error *error) {
    Model *model =
        models_check_name(name, error) ? model_read(name, body, &models->tensors, error) : NULL;
    if (!model)
        error_blame_storage(error);
    return model;
}

Model *models_take_cold(Models *models) {
    Model *model = NULL;
    pthread_mutex_lock(&models->mutex);
    for (size_t i = 0; i < models->count && !model; i++) {
        Entry *entry = &models->entries[i];
        if (entry->cold)
            model = model_retain(entry->model);
        entry->cold = false;
    }
    pthread_mutex_unlock(&models->mutex);
    return model;
}

// Changes

// Comes before saving, so that nothing can fail after it.
static bool make_room(Models *models, Error *error) {
    pthread_mutex_lock(&models->mutex);
    Entry *entries = memory_resize(models->entries, size_mul(models->count + 1, sizeof *entries));
    if (entries)
        models->entries = entries;
    pthread_mutex_unlock(&models->mutex);
    return entries || fail_out_of_memory(error);
}

static Entry *insert_entry(Models *models, const char *name) {
    Entry *entry = &models->entries[models->count++];
    for (; entry > models->entries && compare_name(name, entry - 1) < 0; entry--)
        entry[0] = entry[-1];
    *entry = (Entry){0};
    return entry;
}

static void place(Models *models, Model *model, bool cold) {
    pthread_mutex_lock(&models->mutex);
    Entry *entry = find_entry(models, model->name);
    if (!entry)
        entry = insert_entry(models, model->name);
    Model *old = entry->model;
    entry->model = model_retain(model);
    entry->cold |= cold;
    pthread_mutex_unlock(&models->mutex);
    model_release(old);
    if (cold)
        models->on_cold(models->context);
}

bool models_put(Models *models, Model *model, Error *error) {
    store_lock(models->store);
    // Its tensors may have changed since it was read.
    Model *current = model_follow(model, &models->tensors, error);
    bool saved = current && store_check_room(error) &&
                 (find_entry(models, model->name) || make_room(models, error)) &&
                 store_save_document(models->store, model->name, model->text, error);
    if (saved) {
        place(models, current, model_has_new_weights(current, model));
        models_set_loaded(models, model->name, true, error);
    } else {
        error_blame_storage(error);
    }
    store_unlock(models->store);
    model_release(current);
    return saved;
}

static void erase(Models *models, Entry *entry) {
    Model *old = entry->model;
    pthread_mutex_lock(&models->mutex);
    statistics_clear(&entry->status.statistics);
    memmove(entry, entry + 1, (--models->count - (entry - models->entries)) * sizeof *entry);
    pthread_mutex_unlock(&models->mutex);
    model_release(old);
}

bool models_remove(Models *models, const char *name, Error *error) {
    store_lock(models->store);
    Entry *entry = find_entry(models, name);
    bool removed = entry ? store_remove_document(models->store, name, error)
                         : fail_unknown(name, "name", error);
    if (removed)
        erase(models, entry);
    store_unlock(models->store);
    return removed;
}

// The store's observer

static void settle(void *context, bool committed) {
    Models *models = context;
    for (size_t i = 0; i < models->count; i++) {
        Entry *entry = &models->entries[i];
        Model *next = entry->proposed;
        entry->proposed = NULL;
        if (committed && next != entry->model)
            place(models, next, model_has_new_weights(next, entry->model));
        model_release(next);
    }
}

static bool refuse_change(const char *tensor, const Model *model, Error *error) {
    Error cause = *error;
    return !error_is_shortage(&cause) &&
           fail(error, ERROR_IN_USE, "name",
                "the model \"%s\" uses \"%s\", so change or delete it first; after this change, %s",
                model->name, tensor, cause.message);
}

static bool propose(void *context, const char *name, const Catalog *after, Error *error) {
    Models *models = context;
    for (size_t i = 0; i < models->count; i++) {
        Entry *entry = &models->entries[i];
        entry->proposed = model_follow(entry->model, after, error);
        if (!entry->proposed) {
            settle(models, false);
            return refuse_change(name, entry->model, error);
        }
    }
    return true;
}

static bool restore(void *context, const char *name, Body text, Error *error) {
    Models *models = context;
    Model *model = models_read(models, name, text, error);
    bool restored = model && make_room(models, error);
    if (restored)
        place(models, model, true);
    model_release(model);
    return restored;
}

Models *models_create(Store *store, void (*on_cold)(void *context), void *context, Error *error) {
    Models *models = malloc(sizeof *models);
    if (!models) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *models =
        (Models){store, store_catalog(store), on_cold, context, .mutex = PTHREAD_MUTEX_INITIALIZER};
    store_observe(store, &(StoreObserver){propose, settle, restore, models});
    return models;
}

void models_destroy(Models *models) {
    if (!models)
        return;
    for (size_t i = 0; i < models->count; i++) {
        model_release(models->entries[i].model);
        statistics_clear(&models->entries[i].status.statistics);
    }
    memory_free(models->entries);
    free(models);
}
