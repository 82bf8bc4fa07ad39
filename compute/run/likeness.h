// Each list of steps has a plan of its own. This finds those that differ only in their input's
// rows, and makes a plan for all of these rows together.
#pragma once

#include "compute/run/job.h"

// All that the plan does, in one run of memory. Walking the nodes of two plans would take the
// compute thread longer than all else that it does for a job.
struct Likeness {
    Tensor *input;
    size_t count;
    uint64_t words[];
};

// For memory_free. NULL if the plan is of another kind or mixes its rows, or if memory is short.
Likeness *likeness_create(const Plan *plan);

bool likeness_equal(const Likeness *a, const Likeness *b);

// Of a plan that has a likeness. The new one takes so many rows as its one input.
Plan *plan_with_rows(const Plan *plan, size_t rows, Error *error);
