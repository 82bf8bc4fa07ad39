// Brings jansson's memory under the budget.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// From now on jansson allocates from memory.h. Call it before any value is made, and from then on
// parse with loader_parse only.
void loader_count_memory(void);

// As json_loadb. `found` may be NULL.
json_t *loader_parse(const char *text, size_t size, size_t flags, json_error_t *found);

// Whether a parse that failed did so for want of memory.
static inline bool loader_ran_short(const json_error_t *found) {
    return !found->text[0] || json_error_code(found) == json_error_out_of_memory;
}
