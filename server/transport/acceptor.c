// One acceptor keeps the limit exact and the loops even, which a socket for each loop would not.
// At the limit, a client that waits to be accepted takes the place of an idle connection.
#include "server/transport/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "server/cgroup.h"
#include "server/observe/process.h"

enum {
    // What a connection costs, as measured.
    PLAIN_CONNECTION_BYTES = 18 * 1024,
    TLS_CONNECTION_BYTES = 32 * 1024,
    GRPC_EXTRA_BYTES = 16 * 1024,
    DEFAULT_MAX_CONNECTIONS = 65536,
    SPARE_DESCRIPTORS = 32,
    DESCRIPTORS_PER_LOOP = 8,
    ACCEPTS_AT_ONCE = 64,
    RETRY_MS = 100
};

typedef struct {
    Letter letter;
    const Door *door;
    int socket;
} Handover;

static void take_over(void *context) {
    Handover *handover = context;
    handover->door->adopt(handover->door->server, handover->socket);
    free(handover);
}

static void deal(Front *front, Protocol protocol, int socket) {
    Desk *desk = front->desks[0];
    for (size_t i = 1; i < front->desk_count; i++)
        if (front->desks[i]->connections <= desk->connections)
            desk = front->desks[i];
    Handover *handover = malloc(sizeof *handover);
    if (!handover) {
        close(socket);
        return;
    }
    *handover = (Handover){{take_over, .context = handover}, &desk->doors[protocol], socket};
    front->connections++;
    desk->connections++;
    if (desk->loop == loop_current())
        take_over(handover);
    else
        loop_post(desk->loop, &handover->letter);
}

static void pass_plea_on(Acceptor *acceptor) {
    const Front *front = acceptor->front;
    acceptor->plea_desk = (acceptor->plea_desk + 1) % front->desk_count;
    loop_post(front->desks[acceptor->plea_desk]->loop, &acceptor->plea);
}

static void hear_plea(void *context) {
    Acceptor *acceptor = context;
    const Front *front = acceptor->front;
    if (acceptor->is_closed || !front->is_crowded ||
        peers_make_room(front->desks[acceptor->plea_desk]) ||
        ++acceptor->plea_visits == front->desk_count)
        acceptor->is_pleading = false;
    else
        pass_plea_on(acceptor);
}

static void on_client(uv_poll_t *poll, int status, int events);

static void set_listening(Acceptor *acceptor, bool listening) {
    acceptor->front->is_crowded = !listening;
    for (Entrance *entrance = acceptor->entrances; entrance < acceptor->entrances + PROTOCOL_COUNT;
         entrance++)
        if (entrance->acceptor)
            uv_poll_start(&entrance->poll, listening ? UV_READABLE : 0, on_client);
}

static void on_retry(uv_timer_t *timer) {
    set_listening(timer->data, true);
}

static void on_room(uv_async_t *handle) {
    set_listening(handle->data, true);
}

static bool is_full(const Front *front) {
    return front->connections >= front->connection_limit;
}

static void rest(Acceptor *acceptor) {
    set_listening(acceptor, false);
    uv_timer_start(&acceptor->retry, on_retry, RETRY_MS, 0);
}

static void wait_for_room(Acceptor *acceptor) {
    rest(acceptor);
    if (!is_full(acceptor->front)) {
        set_listening(acceptor, true); // a connection ended before it could know that we wait
    } else if (!atomic_exchange(&acceptor->is_pleading, true)) {
        acceptor->plea_visits = 0;
        pass_plea_on(acceptor);
    }
}

static void on_client(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    Entrance *entrance = poll->data;
    Acceptor *acceptor = entrance->acceptor;
    if (is_full(acceptor->front)) {
        wait_for_room(acceptor);
        return;
    }
    for (int i = 0; i < ACCEPTS_AT_ONCE && !is_full(acceptor->front); i++) {
        int socket = accept4(entrance->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                rest(acceptor);
            return;
        }
        deal(acceptor->front, (Protocol)(entrance - acceptor->entrances), socket);
    }
}

// Half of the memory that --max-memory leaves by default.
static size_t affordable_connections(const Config *config) {
    size_t each = config->tls_cert ? TLS_CONNECTION_BYTES : PLAIN_CONNECTION_BYTES;
    each += *config->grpc_listen.host ? GRPC_EXTRA_BYTES : 0;
    return size_min(usable_memory("") / 10 / each, DEFAULT_MAX_CONNECTIONS);
}

static bool limit_connections(Front *front, Error *error) {
    const Config *config = front->options.config;
    size_t descriptors = process_raise_file_limit();
    size_t spare = SPARE_DESCRIPTORS + DESCRIPTORS_PER_LOOP * (front->desk_count - 1);
    if (descriptors <= spare)
        return fail(error, ERROR_INVALID_VALUE, NULL,
                    "the limit of %zu open files leaves none for connections; raise ulimit -n "
                    "above %zu",
                    descriptors, spare);
    size_t wanted =
        config->max_connections ? config->max_connections : affordable_connections(config);
    front->connection_limit = size_min(descriptors - spare, wanted);
    return true;
}

static bool open_entrance(Acceptor *acceptor, Protocol protocol, const Address *address,
                          const char *setting, Error *error) {
    Entrance *entrance = &acceptor->entrances[protocol];
    entrance->socket = listener_open(address, setting, &entrance->address, error);
    if (entrance->socket < 0)
        return false;
    int status = uv_poll_init(acceptor->retry.loop, &entrance->poll, entrance->socket);
    if (status != 0) {
        close(entrance->socket);
        return fail(error, ERROR_INTERNAL, NULL, "cannot listen: %s", uv_strerror(status));
    }
    entrance->acceptor = acceptor;
    entrance->poll.data = entrance;
    return true;
}

bool acceptor_open(Acceptor *acceptor, Front *front, Error *error) {
    const Config *config = front->options.config;
    uv_loop_t *loop = &front->desks[0]->loop->uv;
    *acceptor = (Acceptor){front, .plea = {hear_plea, .context = acceptor}};
    uv_timer_init(loop, &acceptor->retry);
    uv_async_init(loop, &front->has_room, on_room);
    acceptor->retry.data = front->has_room.data = acceptor;
    if (!limit_connections(front, error) ||
        !open_entrance(acceptor, PROTOCOL_HTTP, &config->listen, "--listen", error) ||
        (*config->grpc_listen.host &&
         !open_entrance(acceptor, PROTOCOL_GRPC, &config->grpc_listen, "--grpc-listen", error)))
        return false;
    set_listening(acceptor, true);
    return true;
}

void acceptor_close(Acceptor *acceptor) {
    if (!acceptor->front)
        return;
    acceptor->is_closed = true;
    acceptor->front->is_crowded = false;
    for (Entrance *entrance = acceptor->entrances; entrance < acceptor->entrances + PROTOCOL_COUNT;
         entrance++) {
        if (entrance->acceptor) {
            uv_close((uv_handle_t *)&entrance->poll, NULL);
            close(entrance->socket);
        }
    }
    uv_close((uv_handle_t *)&acceptor->retry, NULL);
    uv_close((uv_handle_t *)&acceptor->front->has_room, NULL);
}
