// Brings jansson's memory under the budget.
#pragma once

#include <jansson.h>

// From now on jansson allocates from memory.h. Call it before any value is made, and from then on
// parse with loader_parse only.
void loader_count_memory(void);

// As json_loadb. When memory is short it gives NULL and an empty text in `found`, which may be
// NULL.
json_t *loader_parse(const char *text, size_t size, size_t flags, json_error_t *found);
