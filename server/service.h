// The running service: all its parts, which routes reach through Exchange.context.
#pragma once

#include "proto/json/recent.h"
#include "server/http/http.h"
#include "server/models/warmer.h"
#include "server/reloader.h"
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
    Reloader reloader;
    Scheduler *scheduler;
    Errands *errands;
    Chores chores;
    Chores readings; // of models from files, which would keep the other chores waiting
    Http *http;
    Metrics metrics;
    Admission admission;
    RecentTrees recent_trees; // of the loop

    uv_loop_t loop;
    uv_signal_t signals[STOP_SIGNAL_COUNT];
    atomic_bool stopping;    // the store reads it too
    atomic_bool is_fetching; // the models of --model
    Error failure;           // of those
} Service;

// Serves until SIGTERM or SIGINT, then finishes what it accepted. False if it could not start.
bool service_run(const Config *config, const Log *log, Error *error);

// Fails once only a restart can help. Call both on the loop.
bool service_check_alive(const Service *service, Error *error);

// Fails also until the models found at start have their weights packed, and while one is damaged.
bool service_check_ready(Service *service, Error *error);
