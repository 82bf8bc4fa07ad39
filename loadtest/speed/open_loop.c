// Offers HTTP requests to a loopback port at a fixed rate, whether or not answers come back.
//
//     open_loop PORT REQUESTS_A_SECOND SECONDS REQUEST_FILE...
//
// The files are sent in turn, each on a connection that is idle or new. Every answer prints a line:
// the file's index, the status, and the seconds from the start to the request and to its answer.
// The last line is the number of requests sent. An answer that nobody asked for ends the run.
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 8192, MAX_KINDS = 8, HEAD_SIZE = 1024, BURST = 64, DRAIN_SECONDS = 30 };
enum { FIRST_FILE_ARGUMENT = 4, OTHER_DESCRIPTORS = 16 };

typedef struct {
    const char *bytes;
    size_t size;
} Request;

typedef struct {
    bool busy, closes;
    int kind, status; // the status is 0 until the head is whole
    double sent_at;
    long head_size, body_left;
    char head[HEAD_SIZE];
} Connection;

typedef struct {
    struct sockaddr_in address;
    Request requests[MAX_KINDS];
    int kinds, epoll, idle_count, busy_count, most_connections;
    long sent;
    double start;
    int idle[MAX_DESCRIPTORS];
    Connection connections[MAX_DESCRIPTORS]; // by descriptor
} Generator;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static Request map_request(const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status))
        err(1, "%s", path);
    size_t size = (size_t)status.st_size;
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (bytes == MAP_FAILED || fclose(file))
        err(1, "%s", path);
    return (Request){bytes, size};
}

static int raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        err(1, "getrlimit");
    limit.rlim_cur = limit.rlim_max < MAX_DESCRIPTORS ? limit.rlim_max : MAX_DESCRIPTORS;
    if (setrlimit(RLIMIT_NOFILE, &limit))
        err(1, "setrlimit");
    return (int)limit.rlim_cur;
}

static int open_connection(const Generator *generator) {
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        connect(fd, (const struct sockaddr *)&generator->address, sizeof generator->address) ||
        epoll_ctl(generator->epoll, EPOLL_CTL_ADD, fd, &event))
        err(1, "cannot connect");
    return fd;
}

// Sending blocks, so a request should be small enough for the socket's buffer.
static void send_request(Generator *generator) {
    double sent_at = now() - generator->start;
    int fd = generator->idle_count ? generator->idle[--generator->idle_count]
                                   : open_connection(generator);
    int kind = (int)(generator->sent++ % generator->kinds);
    generator->connections[fd] = (Connection){.busy = true, .kind = kind, .sent_at = sent_at};
    generator->busy_count++;
    const Request *request = &generator->requests[kind];
    if (send(fd, request->bytes, request->size, MSG_NOSIGNAL) != (ssize_t)request->size)
        err(1, "cannot send");
}

static void parse_head(Connection *connection) {
    static const char END[] = "\r\n\r\n", LENGTH[] = "\r\nContent-Length:", VERSION[] = "HTTP/1.1";
    char *head = connection->head, *end = strstr(head, END);
    if (!end)
        return;
    *end = '\0';
    const char *length = strcasestr(head, LENGTH);
    if (!length)
        errx(1, "an answer has no Content-Length");
    long body_so_far = connection->head_size - (end + strlen(END) - head);
    connection->body_left = strtol(length + strlen(LENGTH), NULL, 10) - body_so_far;
    connection->status = (int)strtol(head + strlen(VERSION), NULL, 10);
    connection->closes = strcasestr(head, "\r\nConnection: close");
}

static void receive(Generator *generator, int fd) {
    Connection *connection = &generator->connections[fd];
    // On TCP, MSG_TRUNC discards the bytes without copying them.
    ssize_t size = connection->status ? recv(fd, NULL, (size_t)connection->body_left, MSG_TRUNC)
                                      : recv(fd, connection->head + connection->head_size,
                                             (size_t)(HEAD_SIZE - 1 - connection->head_size), 0);
    if (size <= 0)
        errx(1, "a connection broke, or the head of its answer is too long");
    if (connection->status) {
        connection->body_left -= size;
    } else {
        connection->head_size += size;
        parse_head(connection);
    }
    if (!connection->busy || connection->body_left < 0)
        errx(1, "a request got more than its one answer");
    if (!connection->status || connection->body_left)
        return;

    printf("%d %d %.6f %.6f\n", connection->kind, connection->status, connection->sent_at,
           now() - generator->start);
    generator->busy_count--;
    if (connection->closes)
        close(fd);
    else
        generator->idle[generator->idle_count++] = fd;
    *connection = (Connection){0};
}

// Waking at most once a millisecond to send keeps the generator cheap.
static void receive_for_a_moment(Generator *generator, int milliseconds) {
    struct epoll_event events[BURST];
    int count = epoll_wait(generator->epoll, events, BURST, milliseconds);
    for (int i = 0; i < count; i++)
        receive(generator, events[i].data.fd);
}

static bool is_request_due(const Generator *generator, double rate) {
    return (double)generator->sent < (now() - generator->start) * rate &&
           generator->busy_count < generator->most_connections;
}

static void offer(Generator *generator, double rate, double seconds) {
    generator->start = now();
    while (now() - generator->start < seconds) {
        // Answers are read between bursts, or a generator that fell behind would time itself.
        for (int i = 0; i < BURST && is_request_due(generator, rate); i++)
            send_request(generator);
        receive_for_a_moment(generator, is_request_due(generator, rate) ? 0 : 1);
    }
    while (generator->busy_count && now() - generator->start < seconds + DRAIN_SECONDS)
        receive_for_a_moment(generator, 1);
}

int main(int count, char **arguments) {
    static Generator generator;
    generator.kinds = count - FIRST_FILE_ARGUMENT;
    if (generator.kinds < 1 || generator.kinds > MAX_KINDS)
        errx(2, "give PORT REQUESTS_A_SECOND SECONDS and 1 to %d request files", MAX_KINDS);
    for (int kind = 0; kind < generator.kinds; kind++)
        generator.requests[kind] = map_request(arguments[FIRST_FILE_ARGUMENT + kind]);
    generator.address = (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(arguments[1], NULL, 10)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    generator.most_connections = raise_descriptor_limit() - OTHER_DESCRIPTORS;
    generator.epoll = epoll_create1(0);
    if (generator.epoll < 0)
        err(1, "epoll_create1");
    offer(&generator, strtod(arguments[2], NULL), strtod(arguments[3], NULL));
    printf("%ld\n", generator.sent);
    return 0;
}
