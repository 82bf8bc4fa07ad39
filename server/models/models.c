// The store has the models. This keeps a status for each name that has needed one.
#include "server/models/models.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "proto/model/of_text.h"

typedef struct Record {
    char name[MAX_NAME_LENGTH + 1]; // first, so that a name can be compared with a record
    ModelStatus status;
    bool is_cold;
    TAILQ_ENTRY(Record) link;
} Record;

struct Models {
    Store *store;
    Subjects *subjects;
    void (*on_cold)(void *context);
    void *context;
    pthread_mutex_t mutex; // held for moments
    void *records;         // a tree of search.h
    TAILQ_HEAD(, Record) cold;
    Buffer aliases; // each is followed by its name, and both are terminated
};

static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static Record *find_record(const Models *models, const char *name) {
    Record **found = (Record **)tfind(name, &models->records, compare_names);
    return found ? *found : NULL;
}

// NULL if no model has the name, or memory is short.
static Record *need_record(Models *models, const Snapshot *now, const char *name) {
    Record *record = find_record(models, name);
    if (record || !snapshot_find(now, MODEL_NAMES, name) || !(record = calloc(1, sizeof *record)))
        return record;
    snprintf(record->name, sizeof record->name, "%s", name);
    if (tsearch(record, &models->records, compare_names))
        return record;
    free(record);
    return NULL;
}

static void destroy_record(void *record) {
    statistics_clear(&((Record *)record)->status.statistics);
    free(record);
}

bool models_add_alias(Models *models, const char *alias, const char *name, Error *error) {
    buffer_append(&models->aliases, alias, strlen(alias) + 1);
    buffer_append(&models->aliases, name, strlen(name) + 1);
    return !models->aliases.failed || fail_out_of_memory(error);
}

const char *models_resolve(const Models *models, const char *text) {
    for (size_t at = 0; at < models->aliases.size;) {
        const char *alias = models->aliases.bytes + at, *name = alias + strlen(alias) + 1;
        if (strcmp(alias, text) == 0)
            return name;
        at += strlen(alias) + strlen(name) + 2;
    }
    return text;
}

static const Holding *find_loaded(Models *models, const Snapshot *snapshot, const char *name,
                                  const char *field, Error *error) {
    name = models_resolve(models, name);
    const Holding *holding = snapshot_require(snapshot, MODEL_NAMES, name, field, error);
    pthread_mutex_lock(&models->mutex);
    const Record *record = holding ? find_record(models, name) : NULL;
    bool unloaded = record && record->status.unloaded;
    pthread_mutex_unlock(&models->mutex);
    if (!unloaded)
        return holding;
    error_set(error, ERROR_NOT_FOUND, field,
              "the model \"%s\" is unloaded; POST /v2/repository/models/%s/load brings it back",
              name, name);
    return NULL;
}

Model *models_find_loaded(Models *models, const char *name, const char *field, HexText *revision,
                          Mappings *mappings, Error *error) {
    Snapshot *now = store_snapshot(models->store);
    const Holding *holding = find_loaded(models, now, name, field, error);
    Model *model = holding ? model_retain(holding->model) : NULL;
    if (holding && revision)
        *revision = hex_text(holding->revision);
    if (holding && mappings)
        mappings_add_all(mappings, &holding->mappings);
    snapshot_release(now);
    return model;
}

bool models_set_loaded(Models *models, const char *name, bool loaded, Error *error) {
    name = models_resolve(models, name);
    Snapshot *now = store_snapshot(models->store);
    bool done = snapshot_require(now, MODEL_NAMES, name, "name", error);
    pthread_mutex_lock(&models->mutex);
    Record *record = done && !loaded ? need_record(models, now, name) : find_record(models, name);
    if (done && record)
        record->status.unloaded = !loaded;
    pthread_mutex_unlock(&models->mutex);
    snapshot_release(now);
    return done && (record || loaded || fail_out_of_memory(error));
}

void models_count(Models *models, const char *name, const Sample *sample) {
    name = models_resolve(models, name);
    Snapshot *now = store_snapshot(models->store);
    pthread_mutex_lock(&models->mutex);
    Record *record = need_record(models, now, name);
    if (record)
        statistics_add(&record->status.statistics, sample);
    pthread_mutex_unlock(&models->mutex);
    snapshot_release(now);
}

typedef struct {
    Models *models;
    VisitModel *visit;
    void *context;
} Walk;

static bool visit_with_status(void *context, const Holding *holding) {
    static const ModelStatus UNUSED;
    const Walk *walk = context;
    pthread_mutex_lock(&walk->models->mutex);
    const Record *record = find_record(walk->models, holding->name);
    walk->visit(walk->context, holding, record ? &record->status : &UNUSED);
    pthread_mutex_unlock(&walk->models->mutex);
    return true;
}

void models_each(Models *models, VisitModel *visit, void *context) {
    Snapshot *now = store_snapshot(models->store);
    tree_each(now->names[MODEL_NAMES], NULL, visit_with_status, &(Walk){models, visit, context});
    snapshot_release(now);
}

bool models_check_name(const char *name, Error *error) {
    return store_check_name(name, error) &&
           (strcmp(name, "stats") != 0 ||
            fail(error, ERROR_INVALID_VALUE, "name",
                 "\"stats\" is taken by the route /v2/models/stats; choose another name"));
}

Model *models_take_cold(Models *models) {
    Model *model = NULL;
    pthread_mutex_lock(&models->mutex);
    Snapshot *now = store_snapshot(models->store);
    for (Record *record; !model && (record = TAILQ_FIRST(&models->cold));) {
        TAILQ_REMOVE(&models->cold, record, link);
        record->is_cold = false;
        const Holding *holding = snapshot_find(now, MODEL_NAMES, record->name);
        model = holding ? model_retain(holding->model) : NULL;
    }
    pthread_mutex_unlock(&models->mutex);
    snapshot_release(now);
    return model;
}

// Lookups

static Model *find_for_job(void *context, const char *name, Error *error) {
    Lookup *lookup = context;
    const Holding *holding =
        find_loaded(lookup->models, lookup->tensors.snapshot, name, "model", error);
    if (!holding)
        return NULL;
    lookup->model_revision = holding->revision;
    mappings_add_all(lookup->tensors.mappings, &holding->mappings);
    return model_retain(holding->model);
}

void lookup_open(Lookup *lookup, Models *models, Mappings *mappings) {
    *lookup = (Lookup){.models = models,
                       .tensors = {store_snapshot(models->store), .mappings = mappings}};
    lookup->catalog = tensor_lookup_catalog(&lookup->tensors);
    lookup->catalog.find_model = find_for_job;
    lookup->catalog.models = lookup;
}

static Tensor *find_no_tensor(void *context, const char *name) {
    (void)name;
    ((Lookup *)context)->asked_for_tensor = true;
    return NULL;
}

void lookup_hide_tensors(Lookup *lookup) {
    lookup->catalog.find_tensor = find_no_tensor;
    lookup->catalog.context = lookup;
}

HexText lookup_close(Lookup *lookup, Error *error) {
    tensor_lookup_explain(&lookup->tensors, error);
    snapshot_release(lookup->tensors.snapshot);
    Checksum revision = lookup->model_revision ? lookup->model_revision : lookup->tensors.revision;
    return revision ? hex_text(revision) : (HexText){0};
}

// The store's observer

typedef struct {
    Models *models;
    const Snapshot *before, *after;
    bool has_cooled;
} Transition;

static bool note_if_cold(void *context, const Holding *holding) {
    Transition *transition = context;
    Models *models = transition->models;
    const Holding *old = snapshot_find(transition->before, MODEL_NAMES, holding->name);
    bool has_followed = old && old->model && old->source_revision == holding->source_revision;
    if (!holding->model || (has_followed && holding->kind == MODEL_OF_STEPS &&
                            !model_has_new_weights(holding->model, old->model)))
        return true;
    pthread_mutex_lock(&models->mutex);
    Record *record = need_record(models, transition->after, holding->name);
    if (record && !record->is_cold) {
        TAILQ_INSERT_TAIL(&models->cold, record, link);
        record->is_cold = transition->has_cooled = true;
    }
    pthread_mutex_unlock(&models->mutex);
    return true;
}

static bool describe(void *subjects, const Holding *holding) {
    const Model *model = holding->model;
    subjects_describe(subjects, SUBJECT_MODEL, holding->name,
                      (Description){hex_text(holding->revision).text,
                                    model ? model->weight_bytes : 0,
                                    model && model_as_text(model)});
    return true;
}

static bool forget_if_gone(void *context, const Holding *holding) {
    const Transition *transition = context;
    Models *models = transition->models;
    if (snapshot_find(transition->after, MODEL_NAMES, holding->name))
        return true;
    subjects_forget(models->subjects, SUBJECT_MODEL, holding->name);
    pthread_mutex_lock(&models->mutex);
    Record *record = find_record(models, holding->name);
    if (record && record->is_cold)
        TAILQ_REMOVE(&models->cold, record, link);
    if (record) {
        tdelete(record, &models->records, compare_names);
        destroy_record(record);
    }
    pthread_mutex_unlock(&models->mutex);
    return true;
}

static void on_change(void *context, const Snapshot *before, const Snapshot *after) {
    Transition transition = {context, before, .after = after};
    tree_each(before->names[MODEL_NAMES], after->names[MODEL_NAMES], forget_if_gone, &transition);
    tree_each(after->names[MODEL_NAMES], before->names[MODEL_NAMES], note_if_cold, &transition);
    tree_each(after->names[MODEL_NAMES], before->names[MODEL_NAMES], describe,
              transition.models->subjects);
    if (transition.has_cooled)
        transition.models->on_cold(transition.models->context);
}

Models *models_create(Store *store, Subjects *subjects, void (*on_cold)(void *context),
                      void *context, Error *error) {
    Models *models = malloc(sizeof *models);
    if (!models) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *models = (Models){store, subjects, on_cold, context, .mutex = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&models->cold);
    store_observe(store, on_change, models);
    return models;
}

void models_destroy(Models *models) {
    if (!models)
        return;
    tdestroy(models->records, destroy_record);
    buffer_clear(&models->aliases);
    free(models);
}
