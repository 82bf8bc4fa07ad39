// Finds a request's route in a table.
#pragma once

#include "server/transport/exchange.h"

// The path of a request's target, which may be a whole URL, as proxies get it.
const char *router_path(const char *target);

// NULL if none has both the path and the method. Fills `name` with what matched "{name}".
const Route *router_find(const Route *routes, const char *method, const char *path,
                         char name[NAME_SIZE]);

// The value of an Allow header; empty for an unknown path.
typedef struct {
    char text[64];
} MethodList;
MethodList router_methods(const Route *routes, const char *path);

// Tells a request that found no route which method or path it may have meant.
void router_report_miss(const Route *routes, const char *method, const char *path, Error *error);
