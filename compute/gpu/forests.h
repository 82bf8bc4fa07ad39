// The trees of a plan on the GPU. They are uploaded once, and stay for as long as the plan lives.
#pragma once

#include "compute/graph/forest.h"
#include "compute/run/backend.h"

// Goes on where it was.
Transfer forest_upload(Plan *plan, const Forest *forest);

// Of one that is uploaded: the same, with the GPU's pointers.
Forest forest_on_gpu(const Plan *plan, const Forest *forest);
