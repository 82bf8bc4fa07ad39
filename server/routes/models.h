// The way to store a model, whatever the protocol.
#pragma once

#include "proto/v1/model.h"
#include "server/http/exchange.h"

// Both run off the loop.
typedef struct {
    Model *(*read)(Exchange *exchange, Error *error); // NULL answers at once, error or not
    void (*write_reply)(Buffer *out, const Model *model);
} ModelCodec;

// Takes over the exchange: reads the model, packs its weights, stores it and answers.
void models_serve_put(Exchange *exchange, const ModelCodec *codec);
