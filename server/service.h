// The running service: all its parts, which routes reach through Exchange.context. Routes run
// on several loops at once, so each part is thread-safe in what they call.
#pragma once

#include "server/collections/collections.h"
#include "server/io.h"
#include "server/models/warmer.h"
#include "server/reloader.h"
#include "server/schedule/admission.h"
#include "server/schedule/chores.h"

enum { STOP_SIGNAL_COUNT = 2 };

typedef struct {
    const Config *config;
    size_t max_batch_tokens; // the config's, or the device's default
    const Log *log;
    Engine *engine;
    Store *store;
    Models *models;
    Collections *collections;
    Warmer warmer;
    Reloader reloader;
    Scheduler *scheduler;
    Errands *errands;
    Chores chores;
    Chores readings; // of models from files, which would keep the other chores waiting
    Io io;
    Metrics metrics;
    Admission admission;

    uv_signal_t signals[STOP_SIGNAL_COUNT];
    atomic_bool stopping;    // the store reads it too
    atomic_bool is_fetching; // the models of --model
    Error failure;           // of those
} Service;

// Serves until SIGTERM or SIGINT, then finishes what it accepted. False if it could not start.
bool service_run(const Config *config, const Log *log, Error *error);

// Fails once only a restart can help.
bool service_check_alive(const Service *service, Error *error);

// Fails also until the models found at start have their weights packed, and while one is damaged.
bool service_check_ready(Service *service, Error *error);
