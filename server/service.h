// The running service: all its parts, which routes reach through Exchange.context.
#pragma once

#include "proto/json/recent.h"
#include "server/http/http.h"
#include "server/models/warmer.h"
#include "server/schedule/admission.h"
#include "server/schedule/chores.h"

enum { STOP_SIGNAL_COUNT = 2 };

typedef struct {
    const Config *config;
    const Log *log;
    Engine *engine;
    Store *store;
    Models *models;
    Warmer warmer;
    Scheduler *scheduler;
    Errands *errands;
    Chores chores;
    Http *http;
    Metrics metrics;
    Admission admission;
    RecentTrees recent_trees; // of the loop

    uv_loop_t loop;
    uv_signal_t signals[STOP_SIGNAL_COUNT];
    uv_work_t loader;
    bool loading;         // the data directory
    atomic_bool stopping; // the loader reads it too
} Service;

// Serves until SIGTERM or SIGINT, then finishes what it accepted. False if it could not start.
bool service_run(const Config *config, const Log *log, Error *error);

// Fails until the models found at start have their weights packed. Call it on the loop.
bool service_check_ready(Service *service, Error *error);
