// Ensembles of decision trees.
#pragma once

#include "compute/graph/forest.h"
#include "compute/graph/graph.h"

// For each row of a matrix and each target, combines the weights of the leaves that the row reaches
// with OP_ADD, OP_MIN or OP_MAX, in fp64. A target that gets no weight is 0.
//
// The forest and its arrays must come from graph_alloc. It is refused if an index is out of range
// or a path has no end. Each leaf is then made to lead to itself.
Value *graph_trees(Graph *graph, int op, Value *rows, Forest *forest);

// What `op` starts from.
double trees_identity(int op);
