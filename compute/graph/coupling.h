// The probability of each class, from those of each pair of classes.
#pragma once

#include <stddef.h>

typedef struct Graph Graph;
typedef struct Value Value;

enum { MAX_COUPLED_CLASSES = 256 };

// libsvm's, since scikit-learn's probabilities are those at which it stops.
enum { COUPLING_SWEEPS = 100 };
static const double COUPLING_TOLERANCE = 0.005;

// Each row of the matrix has, for the pairs (0, 1), (0, 2) ... (1, 2) and so on, the probability of
// the first class given that it is one of the two. The result has a column for each class, in fp64.
Value *graph_couple(Graph *graph, Value *pairs, size_t classes);
