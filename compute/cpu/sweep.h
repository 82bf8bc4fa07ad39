// One pass over a set of vectors, for all the searches that have joined it.
#pragma once

#include "compute/cpu/work.h"
#include "compute/search/search.h"

typedef struct Sweep Sweep;

// The searches have one set. Each must leave, and the last frees it. NULL when memory is short.
Sweep *sweep_create(const Kernels *kernels, const Search *(*search_at)(const void *, size_t),
                    const void *context, size_t count);

// NULL once it is done.
Work *sweep_next_work(Sweep *sweep);

// Between rounds. The sweep never touches that search again.
void sweep_leave(Sweep *sweep, const Search *search);
