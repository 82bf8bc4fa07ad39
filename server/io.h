// The I/O threads. Each runs one loop, with a server for each protocol; the main thread runs the
// first.
#pragma once

#include "proto/json/recent.h"
#include "server/grpc/grpc.h"
#include "server/http/http.h"
#include "server/transport/acceptor.h"

typedef struct {
    Loop loop;
    Desk desk;
    Http *http;
    Grpc *grpc;
    RecentTrees recent_trees;
    pthread_t thread;
    bool has_thread;
    Letter stop;
} IoThread;

// Start from a zeroed one. It must not move.
typedef struct {
    IoThread *threads;
    size_t count;
    Loop *loops[MAX_LOOPS];
    Front front;
    Acceptor acceptor;
} Io;

// Makes the loops, and has the calling thread enter the first. Call io_free even if it fails.
bool io_init(Io *io, size_t count, Error *error);

// Reads the secrets, and listens. Nothing is accepted until io_run. It sets the options' callbacks.
bool io_listen(Io *io, FrontOptions options, Error *error);

// Serves until front_drain has had its effect.
void io_run(Io *io);

// Ends the other threads, and closes every connection. All loops are then the caller's.
void io_close(Io *io);

// Once all other handles of the loops have been closed. It waits for their work on libuv's pool.
void io_free(Io *io);
