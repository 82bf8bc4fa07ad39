// Notices clients that close their end. libmicrohttpd does not while a connection is suspended, nor
// when the close comes together with the last bytes that it read.
//
// Every socket is in an epoll set that reports only this, so a request costs no system call here.
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/http/internal.h"

// A closed socket is reported until the library lets go of it, so the set is read at this pace.
enum { REST_MS = 5, GROUP = 256 };

// The library's epoll is edge-triggered. Shutting the reading side makes a new edge.
static void repeat_missed_close(int descriptor) {
    char byte;
    if (recv(descriptor, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
        shutdown(descriptor, SHUT_RD);
}

static void notice(const Connection *connection) {
    Request *request = connection->request;
    if (!request || request->exchange.progress == EXCHANGE_RECEIVING)
        repeat_missed_close(connection->peer.socket);
    else if (request->suspended)
        passage_abandon(&request->exchange);
}

static void on_rested(uv_timer_t *timer);

static void on_departures(uv_poll_t *poll, int status, int flags) {
    (void)status, (void)flags;
    Http *http = poll->data;
    struct epoll_event events[GROUP];
    int count = epoll_wait(http->departures, events, GROUP, 0);
    for (int i = 0; i < count; i++)
        notice(events[i].data.ptr);
    uv_poll_stop(poll);
    uv_timer_start(&http->departures_timer, on_rested, REST_MS, 0);
}

static void on_rested(uv_timer_t *timer) {
    Http *http = timer->data;
    uv_poll_start(&http->departures_poll, UV_READABLE, on_departures);
}

bool departures_open(Http *http, uv_loop_t *loop) {
    http->departures = epoll_create1(EPOLL_CLOEXEC);
    if (http->departures < 0)
        return false;
    if (uv_poll_init(loop, &http->departures_poll, http->departures) != 0) {
        close(http->departures);
        return false;
    }
    http->departures_poll.data = http;
    uv_poll_start(&http->departures_poll, UV_READABLE, on_departures);
    return true;
}

bool departures_watch(Connection *connection) {
    struct epoll_event event = {.events = EPOLLRDHUP, .data.ptr = connection};
    return epoll_ctl(connection->http->departures, EPOLL_CTL_ADD, connection->peer.socket,
                     &event) == 0;
}

void departures_forget(const Connection *connection) {
    epoll_ctl(connection->http->departures, EPOLL_CTL_DEL, connection->peer.socket, NULL);
}
