// Matches paths against patterns. A {name} may hold slashes, as in NAME/KEY; no other wildcard may.
#include "server/http/router.h"

#include <string.h>

#include "compute/base/checked.h"
#include "proto/text/nearest.h"

// A name that is cut short here is still longer than any valid one.
static bool match(const char *pattern, const char *path, char name[NAME_SIZE]) {
    while (*pattern && *pattern != '{' && *pattern == *path)
        pattern++, path++;
    if (*pattern != '{')
        return *pattern == *path;
    const char *tail = strchr(pattern, '}') + 1;
    size_t length = strlen(path), suffix = strlen(tail);
    if (length <= suffix || strcmp(tail, path + length - suffix) != 0 ||
        (strncmp(pattern, "{name}", strlen("{name}")) != 0 && memchr(path, '/', length - suffix)))
        return false;
    length = size_min(length - suffix, NAME_SIZE - 1);
    memcpy(name, path, length);
    name[length] = '\0';
    return true;
}

// Whether the name took in the end of a longer route, as "m/infer" does in /v2/models/{name}.
static bool swallows_route(const Route *routes, const Route *route, const char *path,
                           const char *name) {
    if (!strchr(name, '/'))
        return false;
    char shorter[NAME_SIZE];
    size_t length = strlen(route->pattern);
    for (const Route *other = routes; other->method; other++)
        if (strncmp(other->pattern, route->pattern, length) == 0 && other->pattern[length] &&
            match(other->pattern, path, shorter))
            return true;
    return false;
}

// A file's key may be any text, "rows" too.
static bool reads_keys(const Route *route) {
    return strcmp(route->method, "GET") == 0 && strcmp(route->pattern, "/v1/tensors/{name}") == 0;
}

const char *router_path(const char *target) {
    static const char *const SCHEMES[] = {"http://", "https://"};
    for (size_t i = 0; *target != '/' && i < COUNT_OF(SCHEMES); i++) {
        if (strncasecmp(target, SCHEMES[i], strlen(SCHEMES[i])) == 0) {
            const char *path = strchr(target + strlen(SCHEMES[i]), '/');
            target = path ? path : "/";
        }
    }
    // KServe's OpenAPI file spells this one route with a last slash, and its text without.
    return strcmp(target, "/v2/") == 0 ? "/v2" : target;
}

const Route *router_find(const Route *routes, const char *method, const char *path,
                         char name[NAME_SIZE]) {
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    for (const Route *route = routes; route->method; route++)
        if (*route->method == *method && strcmp(route->method, method) == 0 &&
            match(route->pattern, path, name) &&
            (!swallows_route(routes, route, path, name) || reads_keys(route)))
            return route;
    return NULL;
}

MethodList router_methods(const Route *routes, const char *path) {
    MethodList list = {""};
    char name[NAME_SIZE] = "";
    for (const Route *route = routes; route->method; route++) {
        if (!match(route->pattern, path, name) || swallows_route(routes, route, path, name) ||
            strstr(list.text, route->method))
            continue;
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s%s", used ? ", " : "",
                 route->method, strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
    }
    return list;
}

static const char *nearest_pattern(const Route *routes, const char *path) {
    const char *nearest = NULL;
    for (const Route *route = routes; route->method; route++)
        nearest = nearest_name(path, (const char *[]){nearest, route->pattern}, 2);
    return nearest;
}

static void report_unknown(const Route *routes, const char *path, Error *error) {
    const char *nearest = nearest_pattern(routes, path);
    error_set(error, ERROR_NOT_FOUND, NULL,
              "there is no route %.200s; %s%s%s%s/openapi.json lists them all", path,
              *path && path[strlen(path) - 1] == '/' ? "none ends in a slash, " : "",
              nearest ? "the nearest is " : "", nearest ? nearest : "", nearest ? ", and " : "");
}

void router_report_miss(const Route *routes, const char *method, const char *path, Error *error) {
    MethodList methods = router_methods(routes, path);
    if (*methods.text)
        error_set(error, ERROR_METHOD_NOT_ALLOWED, NULL,
                  "%.200s takes %s, not %.20s; change the method, as with `curl -X`, or find the "
                  "route in /openapi.json",
                  path, methods.text, method);
    else
        report_unknown(routes, path, error);
}
