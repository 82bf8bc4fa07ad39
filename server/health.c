// Sends one request over a blocking socket and reads no further than the answer's status.
#include "server/health.h"

#include <errno.h>
#include <gnutls/gnutls.h>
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

static const char REQUEST[] = "GET /readyz HTTP/1.0\r\n\r\n";
static const char NOT_HTTP[] = "it did not answer in HTTP";

enum { STATUS_LENGTH = sizeof "HTTP/1.1 200" - 1 };

// From here on, functions return why the server is not ready, or NULL.
static const char *judge(const char *start) {
    if (strncmp(start, "HTTP/1.", strlen("HTTP/1.")) != 0)
        return NOT_HTTP;
    return strcmp(start + strlen("HTTP/1.1 "), "200") == 0 ? NULL : "/readyz did not answer 200";
}

static const char *ask_plainly(int descriptor) {
    char start[STATUS_LENGTH + 1] = "";
    if ((send(descriptor, REQUEST, sizeof REQUEST - 1, MSG_NOSIGNAL) < 0 ||
         recv(descriptor, start, STATUS_LENGTH, MSG_WAITALL) < 0) &&
        errno != ECONNRESET)
        return errno == EAGAIN ? "it did not answer in time" : strerror(errno);
    return judge(start);
}

// The certificate is not verified: it names the service, not this address, and nothing secret is
// sent.
static const char *ask_over_tls(int descriptor) {
    char start[STATUS_LENGTH + 1] = "";
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t session;
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return strerror(ENOMEM);
    if (gnutls_init(&session, GNUTLS_CLIENT | GNUTLS_NO_SIGNAL) == 0) {
        gnutls_transport_set_int(session, descriptor);
        if (gnutls_set_default_priority(session) == 0 &&
            gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials) == 0 &&
            gnutls_handshake(session) == 0 &&
            gnutls_record_send(session, REQUEST, sizeof REQUEST - 1) > 0)
            gnutls_record_recv(session, start, STATUS_LENGTH);
        gnutls_deinit(session);
    }
    gnutls_certificate_free_credentials(credentials);
    return judge(start);
}

static const char *find_and_ask(const Address *address, int timeout_ms, const char *(*ask)(int)) {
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
    const char *trouble = ask(descriptor);
    close(descriptor);
    return trouble;
}

bool health_check(const Address *address, int timeout_ms, Error *error) {
    const char *trouble = find_and_ask(address, timeout_ms, ask_plainly);
    // Found out by trying, as a container's health check does not see the server's flags.
    if (trouble == NOT_HTTP)
        trouble = find_and_ask(address, timeout_ms, ask_over_tls);
    return !trouble || fail(error, ERROR_INTERNAL, NULL, "no gemmd is ready at %s, port %u: %s",
                            address->host, address->port, trouble);
}
