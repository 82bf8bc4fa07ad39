// The way to store a model, whatever the protocol.
#pragma once

#include "server/models/options.h"
#include "server/routes/tensors_intake.h"
#include "server/service.h"
#include "server/store/change.h"

typedef struct ModelUpload ModelUpload;

// Both run off the loop.
typedef struct {
    // Adds the edits, and returns what change_put_model did. NULL answers at once, error or not.
    Model *(*stage)(Exchange *exchange, ModelUpload *upload, Error *error);
    void (*write_reply)(Buffer *out, const Holding *model);
} ModelCodec;

struct ModelUpload {
    TensorUpload file; // first: see tensors_intake.h
    Change change;
    ModelOptions options;

    // Private.
    const ModelCodec *codec;
    Service *service;
    Model *model; // the change's
    Warmup warmup;
    uv_work_t disposal;
};

// Replaces a hub's id in the path by the name of its model.
void models_resolve_path(Exchange *exchange);

// For an Intake's `begin`. The upload becomes the exchange's state.
bool models_begin_put(Exchange *exchange, const ModelCodec *codec, Error *error);

// Takes over the exchange: reads the model, packs its weights, commits it and answers. A reading
// that `is_long` waits for its like, and leaves the other changes their threads.
void models_serve_put(Exchange *exchange, bool is_long);

// For `stage`: each adds a model under the name in the path.
Model *models_stage_steps(Exchange *exchange, Body text, Error *error);
Model *models_stage_files(Exchange *exchange, const ModelFile *files, size_t count, Error *error);
