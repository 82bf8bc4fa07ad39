// The way to store a model, whatever the protocol.
#pragma once

#include "server/http/exchange.h"
#include "server/store/change.h"

// Both run off the loop.
typedef struct {
    // Adds the edits, and returns what change_put_model did. NULL answers at once, error or not.
    Model *(*stage)(Exchange *exchange, Change *change, Error *error);
    void (*write_reply)(Buffer *out, const Holding *model);
} ModelCodec;

// Takes over the exchange: reads the model, packs its weights, commits it and answers.
void models_serve_put(Exchange *exchange, const ModelCodec *codec);

// For `stage`: adds a list of steps under the name in the path.
Model *models_stage_steps(Exchange *exchange, Change *change, Body text, Error *error);
