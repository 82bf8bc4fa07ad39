// Finds the points of an edition that pass a filter. Any thread.
#pragma once

#include "proto/qdrant/filter.h"
#include "server/collections/edition.h"

// A mask for each view, to be passed to memory_free. The filter may be NULL. NULL when memory is
// short, or the work is abandoned.
RowMask *filtering_find(const Edition *edition, const Filter *filter);

// About how many microseconds that takes.
double filtering_cost(const Edition *edition, const Filter *filter);
