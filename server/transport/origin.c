// Judges by headers that a page can neither forge nor remove. A client that sends none of a
// browser's headers always passes.
#include "server/transport/origin.h"

#include <string.h>

typedef struct {
    const char *start;
    size_t size;
} Text;

static Text whole(const char *text) {
    return (Text){text, strlen(text)};
}

// Up to the first comma or space.
static Text first_item(const char *list) {
    return (Text){list, strcspn(list, ", ")};
}

static bool equal(Text a, Text b) {
    return a.size == b.size && strncasecmp(a.start, b.start, a.size) == 0;
}

static Text without_suffix(Text text, const char *suffix) {
    size_t size = strlen(suffix);
    if (text.size >= size && strncasecmp(text.start + text.size - size, suffix, size) == 0)
        text.size -= size;
    return text;
}

// True if `origin` is the scheme and this HOST or HOST:PORT. Either may spell out the default port.
static bool is_at(Text origin, bool secure, Text authority) {
    const char *scheme = secure ? "https://" : "http://", *port = secure ? ":443" : ":80";
    size_t skipped = strlen(scheme);
    if (origin.size <= skipped || strncasecmp(origin.start, scheme, skipped) != 0)
        return false;
    Text rest = without_suffix((Text){origin.start + skipped, origin.size - skipped}, "/");
    return equal(without_suffix(rest, port), without_suffix(authority, port));
}

static bool is_allowed(const OriginPolicy *policy, bool secure, Text authority) {
    for (const char *rest = policy->allowed; rest && *rest; rest += strspn(rest, ", ")) {
        Text origin = first_item(rest);
        if (is_at(origin, secure, authority))
            return true;
        rest += origin.size;
    }
    return false;
}

static bool is_secure(const char *origin) {
    return origin && strncasecmp(origin, "https:", strlen("https:")) == 0;
}

// Either scheme will do, as a proxy in front may end TLS.
static bool is_served_at(const char *origin, const char *host) {
    return host && is_at(whole(origin), is_secure(origin), first_item(host));
}

static bool is_welcome(const OriginPolicy *policy, const RequestHeaders *headers) {
    const char *origin = headers->values[HEADER_ORIGIN], *site = headers->values[HEADER_FETCH_SITE];
    const char *slashes = strstr(origin, "://");
    if (slashes && is_allowed(policy, is_secure(origin), whole(slashes + strlen("://"))))
        return true;
    // The browser's own verdict holds even where a proxy rewrites Host.
    if (site)
        return strcmp(site, "same-origin") == 0;
    return is_served_at(origin, headers->values[HEADER_HOST]) ||
           is_served_at(origin, headers->values[HEADER_FORWARDED_HOST]);
}

// Nobody else's DNS decides where an address, or localhost, leads.
static bool is_fixed(const char *host) {
    Text name = {host, strcspn(host, ":")};
    return *host == '[' || strspn(host, "0123456789.") == name.size ||
           equal(name, whole("localhost")) || without_suffix(name, ".localhost").size < name.size;
}

// A page can add X-Forwarded-For, but cannot take away the browser's "Connection: keep-alive".
static bool came_through_proxy(const RequestHeaders *headers) {
    const char *connection = headers->values[HEADER_CONNECTION];
    return headers->values[HEADER_FORWARDED_FOR] &&
           !(connection && strcasestr(connection, "keep-alive"));
}

// A site that points its name at 127.0.0.1 is its own origin, and its GETs carry no Origin at all.
// It has no certificate here, though, and browsers send Sec-Fetch-Site only to HTTPS and localhost.
static bool may_be_rebound(const OriginPolicy *policy, const RequestHeaders *headers) {
    const char *origin = headers->values[HEADER_ORIGIN], *host = headers->values[HEADER_HOST];
    bool from_browser = origin || headers->values[HEADER_ACCEPT_LANGUAGE];
    return policy->local_only && from_browser && host && !is_fixed(host) && !is_secure(origin) &&
           !headers->values[HEADER_FETCH_SITE] && !came_through_proxy(headers) &&
           !is_allowed(policy, false, whole(host));
}

bool origin_check(const OriginPolicy *policy, const RequestHeaders *headers, Error *error) {
    const char *origin = headers->values[HEADER_ORIGIN];
    if (origin && !is_welcome(policy, headers))
        return fail(error, ERROR_FOREIGN_ORIGIN, "Origin",
                    "a page at \"%.100s\" may not use this server; if it is yours, name it in "
                    "--allow-origin",
                    origin);
    return !may_be_rebound(policy, headers) ||
           fail(error, ERROR_FOREIGN_ORIGIN, "Host",
                "a browser may not reach this server as \"%.100s\"; use localhost, name that "
                "origin in --allow-origin, or set --api-key-file",
                headers->values[HEADER_HOST]);
}
