// Sends one request over a blocking socket and reads no further than the answer's status.
#include "server/health.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

static void wildcard_to_loopback(struct sockaddr *address) {
    struct sockaddr_in *v4 = (struct sockaddr_in *)address;
    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
    if (address->sa_family == AF_INET && v4->sin_addr.s_addr == htonl(INADDR_ANY))
        v4->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    // [::] takes IPv4 too, and many containers have no ::1.
    if (address->sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr))
        *v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                   .sin_port = v6->sin6_port,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

// A socket, or a negated errno.
static int connect_to(struct addrinfo *place, int timeout_ms) {
    wildcard_to_loopback(place->ai_addr);
    int descriptor = socket(place->ai_addr->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    if (setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
        connect(descriptor, place->ai_addr, place->ai_addrlen) == 0)
        return descriptor;
    int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(descriptor);
    return -cause;
}

// This and the next return why the server is not ready, or NULL.
static const char *ask_readiness(int descriptor) {
    static const char REQUEST[] = "GET /readyz HTTP/1.0\r\n\r\n";
    char start[sizeof "HTTP/1.1 200"] = "";
    if (send(descriptor, REQUEST, sizeof REQUEST - 1, MSG_NOSIGNAL) < 0 ||
        recv(descriptor, start, sizeof start - 1, MSG_WAITALL) < 0)
        return errno == EAGAIN ? "it did not answer in time" : strerror(errno);
    if (strncmp(start, "HTTP/1.", strlen("HTTP/1.")) != 0)
        return "it did not answer in HTTP";
    return strcmp(start + strlen("HTTP/1.1 "), "200") == 0 ? NULL : "/readyz did not answer 200";
}

static const char *find_and_ask(const Address *address, int timeout_ms) {
    if (address->port == 0)
        return "name the port that it picked with --listen or GEMMD_LISTEN";
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *places;
    int status =
        getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &places);
    if (status != 0)
        return gai_strerror(status);
    int descriptor = -EADDRNOTAVAIL;
    for (struct addrinfo *place = places; place && descriptor < 0; place = place->ai_next)
        descriptor = connect_to(place, timeout_ms);
    freeaddrinfo(places);
    if (descriptor < 0)
        return strerror(-descriptor);
    const char *trouble = ask_readiness(descriptor);
    close(descriptor);
    return trouble;
}

bool health_check(const Address *address, int timeout_ms, Error *error) {
    const char *trouble = find_and_ask(address, timeout_ms);
    return !trouble || fail(error, ERROR_INTERNAL, NULL, "no gemmd is ready at %s, port %u: %s",
                            address->host, address->port, trouble);
}
