// The main thread builds and takes down every loop's parts. The other threads only run them.
#include "server/io.h"

#include <stdlib.h>

#include "compute/base/budget.h"

bool io_init(Io *io, size_t count, Error *error) {
    io->threads = calloc(count, sizeof *io->threads);
    if (!io->threads)
        return fail_out_of_memory(error);
    for (; io->count < count; io->count++) {
        io->loops[io->count] = &io->threads[io->count].loop;
        if (!loop_init(io->loops[io->count], io->count, error))
            return false;
    }
    loop_enter(io->loops[0]);
    return true;
}

static void on_quiet(void *context, bool everywhere) {
    (void)context;
    recent_trees_clear(&((IoThread *)loop_current())->recent_trees);
    if (everywhere)
        budget_trim();
}

static void stop_loop(void *context) {
    (void)context;
    uv_stop(&loop_current()->uv);
}

static void *run_loop(void *argument) {
    IoThread *thread = argument;
    loop_enter(&thread->loop);
    recent_trees_use(&thread->recent_trees);
    uv_run(&thread->loop.uv, UV_RUN_DEFAULT);
    recent_trees_use(NULL);
    recent_trees_clear(&thread->recent_trees);
    return NULL;
}

static bool start_thread(IoThread *thread, Error *error) {
    int status = pthread_create(&thread->thread, NULL, run_loop, thread);
    if (status != 0)
        return fail(error, ERROR_INTERNAL, "--io-threads",
                    "cannot start an I/O thread: %s; lower --io-threads",
                    uv_strerror(uv_translate_sys_error(status)));
    pthread_setname_np(thread->thread, "gemmd-io");
    thread->has_thread = true;
    return true;
}

static bool open_doors(IoThread *thread, Error *error) {
    Desk *desk = &thread->desk;
    return (thread->http = http_create(desk, error)) != NULL &&
           (!*desk->front->options.config->grpc_listen.host ||
            (thread->grpc = grpc_create(desk, error)) != NULL);
}

bool io_listen(Io *io, FrontOptions options, Error *error) {
    Front *front = &io->front;
    const Config *config = options.config;
    options.on_quiet = on_quiet;
    options.on_drained = stop_loop;
    front->options = options;
    for (size_t i = 0; i < io->count; i++)
        desk_init(&io->threads[i].desk, front, io->loops[i]);
    if (!guard_init(&front->guard, config, error) ||
        (config->tls_cert && !certificate_read(&front->certificate, config, options.log, error)) ||
        !acceptor_open(&io->acceptor, front, error))
        return false;
    for (Protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        if (io->acceptor.entrances[protocol].acceptor)
            guard_add_address(&front->guard, io->acceptor.entrances[protocol].address.text,
                              protocol == PROTOCOL_HTTP, options.log);
    for (size_t i = 0; i < io->count; i++)
        if (!open_doors(&io->threads[i], error) || (i > 0 && !start_thread(&io->threads[i], error)))
            return false;
    return true;
}

void io_run(Io *io) {
    run_loop(io->threads);
}

void io_close(Io *io) {
    for (IoThread *thread = io->threads; thread < io->threads + io->count; thread++) {
        if (thread->has_thread) {
            thread->stop = (Letter){.open = stop_loop};
            loop_post(&thread->loop, &thread->stop);
            pthread_join(thread->thread, NULL);
        }
    }
    acceptor_close(&io->acceptor);
    for (IoThread *thread = io->threads; thread < io->threads + io->front.desk_count; thread++) {
        loop_enter(&thread->loop);
        loop_open_letters(&thread->loop); // sockets that were on their way
        http_destroy(thread->http);
        grpc_destroy(thread->grpc);
        desk_close(&thread->desk);
    }
    identity_release(io->front.certificate.identity);
}

void io_free(Io *io) {
    for (size_t i = 0; i < io->count; i++) {
        loop_enter(io->loops[i]);
        loop_close(io->loops[i]);
    }
    loop_enter(NULL);
    free(io->threads);
}
