// What the two forms of tree ensembles share.
#pragma once

#include "compute/graph/trees.h"
#include "proto/onnx/ml.h"

// Both forms start their modes with <=, <, >=, >, == and !=.
enum { MODE_EQUAL = 4, COMPARISON_MODES = 6 };

typedef enum { AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

// Each has an entry for each node, but the last may be empty.
typedef struct {
    Numbers thresholds, features, nan_is_true;
} BranchLists;

Forest *ml_new_forest(const Lowering *node, int64_t targets);
BranchLists ml_branch_lists(const Lowering *node, size_t count, Numbers thresholds);
// All of a branch but where it leads.
TreeNode ml_branch(const Lowering *node, const BranchLists *lists, size_t index, size_t mode);

int ml_aggregate_op(Aggregate aggregate);
// In fp64, for the rows of the first input.
Value *ml_forest_scores(const Lowering *node, Forest *forest, Aggregate aggregate);
