// The probability of each class, from those of each pair of classes.
#pragma once

#include "compute/graph/graph.h"

enum { MAX_COUPLED_CLASSES = 256 };

// Each row of the matrix has, for the pairs (0, 1), (0, 2) ... (1, 2) and so on, the probability of
// the first class given that it is one of the two. The result has a column for each class, in fp64.
Value *graph_couple(Graph *graph, Value *pairs, size_t classes);
