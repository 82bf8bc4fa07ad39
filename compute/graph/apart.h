// Proves that each entry along the first axis of a graph's outputs depends on the same entry of its
// inputs alone. Several jobs can then be one, with their rows end to end.
#pragma once

#include "compute/graph/graph.h"

// Of a graph that is being finished, whose inputs must all start with one symbol.
bool inputs_stay_apart(Graph *graph);

// The same for a list of steps, whose input is a constant. Returns that input, or NULL.
const Value *steps_input_stays_apart(const Graph *graph);
