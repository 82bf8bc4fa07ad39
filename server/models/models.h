// The stored models as jobs see them, and what is known of each beyond what is stored.
#pragma once

#include "proto/kserve/statistics.h"
#include "server/observe/subjects.h"
#include "server/store/store.h"

typedef struct Models Models;

// What belongs to a name, whichever model has it. It is not saved.
typedef struct {
    bool unloaded; // it takes no jobs until it is loaded or stored again
    Statistics statistics;
} ModelStatus;

// It keeps `subjects` told of the models. `on_cold` is called, off the loop, when models_take_cold
// has something new.
Models *models_create(Store *store, Subjects *subjects, void (*on_cold)(void *context),
                      void *context, Error *error);
void models_destroy(Models *models);

// All the rest may be called on any thread.

// A new reference to a model that takes jobs. NULL, with a 404 or 503 for `field`, if there is
// none. `revision` may be NULL. So may `mappings`, which gets the files that its weights lie in.
Model *models_find_loaded(Models *models, const char *name, const char *field, HexText *revision,
                          Mappings *mappings, Error *error);

// Lets requests call a model by the hub's id too. The first name for an alias stays. Call it before
// any request is served.
bool models_add_alias(Models *models, const char *alias, const char *name, Error *error);

// The name that an alias stands for, or else the text itself.
const char *models_resolve(const Models *models, const char *text);

bool models_set_loaded(Models *models, const char *name, bool loaded, Error *error);

// Adds to the statistics of the model with that name, if there is one.
void models_count(Models *models, const char *name, const Sample *sample);

// In order of name, damaged ones too. `visit` must not call these functions.
typedef void VisitModel(void *context, const Holding *model, const ModelStatus *status);
void models_each(Models *models, VisitModel *visit, void *context);

bool models_check_name(const char *name, Error *error);

// A new reference to a model that was loaded, or whose weights were replaced, since it was last
// taken. NULL if there is none.
Model *models_take_cold(Models *models);

// Resolves all the names in one request against one snapshot. It must not move while it is open.
typedef struct {
    Catalog catalog;
    bool asked_for_tensor; // since lookup_hide_tensors

    // Private.
    Models *models;
    TensorLookup tensors;
    Checksum model_revision;
} Lookup;

// `mappings` gets the files of all that is found.
void lookup_open(Lookup *lookup, Models *models, Mappings *mappings);

// From now on it finds models, but no tensors.
void lookup_hide_tensors(Lookup *lookup);

// Returns the revision of the model that was found, or else of the tensors; empty if there were
// none. `error` is that of the reading, which this may make more exact.
HexText lookup_close(Lookup *lookup, Error *error);
