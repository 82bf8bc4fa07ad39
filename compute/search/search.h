// Exact nearest-neighbour search, as a job. The searches of a batch that look through the same set
// share one pass over it, whatever their masks and counts.
#pragma once

#include "compute/run/job.h"
#include "compute/search/vectors.h"

// It does not change while it is searched.
typedef struct {
    VectorFormat format;
    BlockView *views;
    size_t view_count;
    Tensor token; // its address stands for the set where the scheduler looks for jobs with the same
                  // weights
} VectorSet;

typedef struct {
    float score; // the dot product, or the distance
    uint32_t view, row;
} Hit;

typedef struct {
    const float *query;   // finite, and within MAX_VECTOR_LENGTH
    const RowMask *masks; // for each view, which of its live rows to consider; NULL for all
    size_t wanted;
    Hit *hits; // room for so many
    size_t found;
} Probe;

typedef struct {
    const VectorSet *set;
    Probe *probes;
    size_t probe_count;
    bool ignores_sketches; // it scores every row, and finds the same
} Search;

// Makes a zeroed job one that fills in the probes' hits. The search must outlast it.
bool search_start_job(Job *job, const Search *search, Error *error);

// Adds a search to the cost of its job.
void search_measure(const Search *search, Cost *cost);

// A probe's hits are a heap, with the worst first, until this puts the best first.
void probe_sort(Probe *probe, const VectorSet *set);

// Adds the hit to the heap, if it is among the best.
void probe_offer(Probe *probe, const VectorSet *set, Hit hit);

// Maximal marginal relevance: reorders the sorted hits, so that each of the first `count` best
// trades nearness to the query for distance from those before it. False when memory is short, or
// the work is abandoned.
bool probe_diversify(Probe *probe, const VectorSet *set, size_t count, double diversity);
