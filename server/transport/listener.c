// Binds the socket ourselves, so that a failure can say what to change.
#include "server/transport/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

// Else the kernel takes megabytes for a client that does not read, and charges them to the cgroup.
enum { UNSENT_BYTES = 128 << 10 };

static AddressText address_text(const char *host, const char *port) {
    AddressText address;
    snprintf(address.text, sizeof address.text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    return address;
}

static bool set_option(int descriptor, int level, int name, int value) {
    return setsockopt(descriptor, level, name, &value, sizeof value) == 0;
}

static bool describe(int descriptor, bool far_end, AddressText *text) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[128], port[8];
    if ((far_end ? getpeername : getsockname)(descriptor, (struct sockaddr *)&address, &size) !=
            0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    *text = address_text(host, port);
    return true;
}

bool socket_name_peer(int descriptor, AddressText *text) {
    return describe(descriptor, true, text);
}

// A socket, or a negated errno.
static int listen_at(const struct addrinfo *place, AddressText *bound) {
    int descriptor = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    // [::] takes IPv4 too, whatever the system's default.
    if (place->ai_family == AF_INET6)
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1) &&
        set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
        set_option(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES) &&
        bind(descriptor, place->ai_addr, place->ai_addrlen) == 0 &&
        listen(descriptor, SOMAXCONN) == 0 && describe(descriptor, false, bound))
        return descriptor;
    int cause = errno;
    close(descriptor);
    return -cause;
}

static const char *explain(int cause) {
    switch (cause) {
    case EADDRINUSE: return "another program uses that port";
    case EACCES: return "this user may not use that port";
    case EADDRNOTAVAIL: return "this machine does not have that address";
    default: return strerror(cause);
    }
}

int listener_open(const Address *address, const char *flag, AddressText *bound, Error *error) {
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *places, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(address->host, port, &hints, &places), descriptor = -1;
    if (status == 0) {
        // A port in use is final: the name's next address would reach only some clients.
        for (const struct addrinfo *place = places;
             place && descriptor < 0 && descriptor != -EADDRINUSE; place = place->ai_next)
            descriptor = listen_at(place, bound);
        freeaddrinfo(places);
    }
    if (descriptor >= 0)
        return descriptor;
    error_set(error, ERROR_INVALID_VALUE, flag,
              "cannot listen on %s: %s; choose another HOST:PORT with %s or %s",
              address_text(address->host, port).text,
              status == 0 ? explain(-descriptor) : gai_strerror(status), flag,
              config_variable(flag).text);
    return -1;
}
