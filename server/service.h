// The running service: all its parts, which routes reach through Exchange.context.
#pragma once

#include "server/http/http.h"
#include "server/models/warmer.h"

enum { STOP_SIGNAL_COUNT = 2 };

typedef struct {
    const Config *config;
    const Log *log;
    Engine *engine;
    Store *store;
    Models *models;
    Warmer warmer;
    Scheduler *scheduler;
    Http *http;
    Metrics metrics;
    size_t open_jobs; // accepted and not yet answered

    uv_loop_t loop;
    uv_signal_t signals[STOP_SIGNAL_COUNT];
    bool stopping;
} Service;

// Serves until SIGTERM or SIGINT, then finishes what it accepted. False if it could not start.
bool service_run(const Config *config, const Log *log, Error *error);
