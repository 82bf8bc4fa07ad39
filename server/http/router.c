// Matches paths against patterns. A name may hold slashes, as in NAME/KEY.
#include "server/http/router.h"

#include <string.h>

#include "compute/checked.h"
#include "proto/text/nearest.h"

static const char WILDCARD[] = "{name}";

// A name that is cut short here is still longer than any valid one.
static bool match(const char *pattern, const char *path, char name[NAME_SIZE]) {
    while (*pattern && *pattern != '{' && *pattern == *path)
        pattern++, path++;
    if (*pattern != '{')
        return *pattern == *path;
    const char *tail = pattern + strlen(WILDCARD);
    size_t length = strlen(path), suffix = strlen(tail);
    if (length <= suffix || strcmp(tail, path + length - suffix) != 0)
        return false;
    length = size_min(length - suffix, NAME_SIZE - 1);
    memcpy(name, path, length);
    name[length] = '\0';
    return true;
}

const Route *router_find(const Route *routes, const char *method, const char *path,
                         char name[NAME_SIZE]) {
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    for (const Route *route = routes; route->method; route++)
        if (*route->method == *method && strcmp(route->method, method) == 0 &&
            match(route->pattern, path, name))
            return route;
    return NULL;
}

MethodList router_methods(const Route *routes, const char *path) {
    MethodList list = {""};
    char name[NAME_SIZE];
    for (const Route *route = routes; route->method; route++) {
        if (!match(route->pattern, path, name) || strstr(list.text, route->method))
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

void router_report_miss(const Route *routes, const char *method, const char *path, Error *error) {
    MethodList methods = router_methods(routes, path);
    if (*methods.text)
        error_set(error, ERROR_METHOD_NOT_ALLOWED, NULL,
                  "%.200s takes %s, not %.20s; change the method, as with `curl -X`, or find the "
                  "route in /openapi.json",
                  path, methods.text, method);
    else
        error_set(error, ERROR_NOT_FOUND, NULL,
                  "there is no route %.200s; %sthe nearest is %s, and /openapi.json lists them all",
                  path, *path && path[strlen(path) - 1] == '/' ? "none ends in a slash, " : "",
                  nearest_pattern(routes, path));
}
