// Puts work into the terms of the quick kernels, where it is of their kind. Each call is false
// where it is not. Those kernels round as the others do, unless the work `is_relaxed`: its
// precision lets activations be approximated, and roundings between links be left out.
#pragma once

#include "compute/gpu/kernels.h"
#include "compute/plan/chain.h"

// The view's positions, as rows of so many columns. The second takes one index for each row.
bool quick_source(const View *view, size_t columns, GpuMatrix *matrix);
bool quick_indices(const View *view, size_t columns, GpuMatrix *matrix);

bool quick_array(GpuRows rows, GpuMatrix *matrix);

// Fills in where the map's `count` rows go. They meet those of the terms from `first` on.
bool quick_target(GpuRows out, size_t first, size_t count, GpuRowMap *map);

bool quick_terms(const Chain *chain, size_t columns, bool is_relaxed, GpuTerms *terms);

// For a product whose result is of the dtype `half`.
bool quick_finish(const GpuTerms *terms, DType half, bool is_relaxed, GpuFinish *finish);
