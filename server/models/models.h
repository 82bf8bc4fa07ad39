// The models by name. They follow the store's tensors, and are saved among its documents.
#pragma once

#include "proto/kserve/statistics.h"
#include "proto/v1/model.h"
#include "server/store/store.h"

typedef struct Models Models;

// What belongs to a name, whichever model has it. It is not saved.
typedef struct {
    bool unloaded; // it takes no jobs until it is loaded or stored again
    Statistics statistics;
} ModelStatus;

// `on_cold` is called, off the loop, when models_take_cold has something new.
Models *models_create(Store *store, void (*on_cold)(void *context), void *context, Error *error);
void models_destroy(Models *models);

// Any thread

// A new reference. NULL, with a 404 for `field`, if nothing has that name.
Model *models_find(Models *models, const char *name, const char *field, Error *error);

// The same, but an unloaded model is a 404 too.
Model *models_find_loaded(Models *models, const char *name, const char *field, Error *error);

bool models_set_loaded(Models *models, const char *name, bool loaded, Error *error);

// Adds to the statistics of the model with that name, if there is one.
void models_count(Models *models, const char *name, const Sample *sample);

// In order of name. `visit` must not call these functions.
void models_each(Models *models, void (*visit)(void *context, const Model *, const ModelStatus *),
                 void *context);

// Resolves the names of tensors and models.
Catalog models_catalog(Models *models);

bool models_check_name(const char *name, Error *error);

// Checks the name and the definition, and stores nothing. NULL on failure.
Model *models_read(Models *models, const char *name, Body body, Error *error);

// A new reference to a model that was loaded, or whose weights were replaced, since it was last
// taken. NULL if there is none.
Model *models_take_cold(Models *models);

// Off the loop, as they wait for the store's lock and the disk

// Saves the model and puts it in place of any with its name. Whoever holds the old one keeps it.
bool models_put(Models *models, Model *model, Error *error);
bool models_remove(Models *models, const char *name, Error *error);
