// TreeEnsemble, which lists branches and leaves apart, and what the older form shares with it.
#include <math.h>
#include <stdlib.h>

#include "proto/onnx/ml_trees.h"

Forest *ml_new_forest(const Lowering *node, int64_t targets) {
    Forest *forest = graph_alloc(node->graph, 1, sizeof *forest);
    forest->target_count = targets < 0 ? 0 : targets;
    return forest;
}

BranchLists ml_branch_lists(const Lowering *node, size_t count, Numbers thresholds) {
    Numbers nan_is_true = ml_integers(node, "nodes_missing_value_tracks_true");
    return (BranchLists){ml_counted(node, thresholds, count, "node"),
                         ml_counted(node, ml_integers(node, "nodes_featureids"), count, "node"),
                         ml_counted(node, nan_is_true, nan_is_true.count ? count : 0, "node")};
}

TreeNode ml_branch(const Lowering *node, const BranchLists *lists, size_t index, size_t mode) {
    static const uint8_t TRUE_IF[COMPARISON_MODES] = {
        IF_LESS | IF_EQUAL, IF_LESS,  IF_GREATER | IF_EQUAL,
        IF_GREATER,         IF_EQUAL, IF_LESS | IF_GREATER | IF_NAN};
    bool nan_is_true = lists->nan_is_true.count && ml_number(&lists->nan_is_true, index) != 0;
    double threshold = ml_number(&lists->thresholds, index);
    TreeNode branch = {.threshold = threshold,
                       .feature = ml_index(node, &lists->features, index, INT32_MAX),
                       .true_if = TRUE_IF[mode]};
    // No number is less than, equal to or greater than NaN, and yet no such number is missing.
    if (isnan(threshold)) {
        branch.threshold = 0;
        branch.true_if = branch.true_if & IF_NAN ? IF_NAN | IF_LESS | IF_EQUAL | IF_GREATER : 0;
    }
    branch.true_if |= nan_is_true ? IF_NAN : 0;
    return branch;
}

int ml_aggregate_op(Aggregate aggregate) {
    return aggregate == AGGREGATE_MIN ? OP_MIN : aggregate == AGGREGATE_MAX ? OP_MAX : OP_ADD;
}

Value *ml_forest_scores(const Lowering *node, Forest *forest, Aggregate aggregate) {
    if (!forest->tree_count)
        refuse(node, "it has no trees");
    Value *scores =
        graph_trees(node->graph, ml_aggregate_op(aggregate), ml_rows(node, DTYPE_FP64), forest);
    return aggregate == AGGREGATE_AVERAGE
               ? graph_binary_scalar(node->graph, OP_DIV, scores, (double)forest->tree_count)
               : scores;
}

// The sets of the branches that test for membership, in their order, with NaN after each.
typedef struct {
    double *values;
    size_t count, next;
} Sets;

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static uint32_t append_node(Forest *forest, TreeNode node) {
    forest->nodes[forest->node_count] = node;
    return forest->node_count++;
}

// A test for membership becomes a binary search, which ends in copies of a test for equality.
static TreeNode search(Forest *forest, TreeNode equality, const double *members, size_t count) {
    size_t half = count / 2;
    equality.threshold = members[half];
    if (count == 1)
        return equality;
    TreeNode split = equality;
    split.true_if = IF_LESS;
    split.next[true] = append_node(forest, search(forest, equality, members, half));
    split.next[false] = append_node(forest, search(forest, equality, members + half, count - half));
    return split;
}

static TreeNode test_next_set(const Lowering *node, Forest *forest, TreeNode branch, Sets *sets) {
    if (sets->next >= sets->count)
        refuse(node, "membership_values has fewer sets than there are nodes that need one");
    double *members = sets->values + sets->next;
    size_t count = 0;
    while (sets->next + count < sets->count && !isnan(members[count]))
        count++;
    sets->next += count + 1;
    qsort(members, count, sizeof *members, compare_doubles);
    branch.true_if = (branch.true_if & IF_NAN) | (count ? IF_EQUAL : 0);
    return count ? search(forest, branch, members, count) : branch;
}

static Sets read_sets(const Lowering *node) {
    Numbers numbers = ml_tensor(node, "membership_values");
    Sets sets = {lowering_alloc(node, numbers.count, sizeof(double)), numbers.count, 0};
    for (size_t i = 0; i < sets.count; i++)
        sets.values[i] = ml_number(&numbers, i);
    return sets;
}

static void read_leaves(const Lowering *node, Forest *forest, const Numbers *values) {
    size_t count = forest->weight_count = values->count;
    Numbers targets = ml_counted(node, ml_integers(node, "leaf_targetids"), count, "leaf");
    LeafWeight *weights = graph_alloc(node->graph, count, sizeof *weights);
    for (size_t i = 0; i < count; i++) {
        weights[i] =
            (LeafWeight){ml_number(values, i), ml_index(node, &targets, i, forest->target_count)};
        append_node(forest, (TreeNode){.weights = {i, 1}, .is_leaf = true});
    }
    forest->weights = weights;
}

// The forest has the branches first, then the leaves, and then the nodes of the searches.
static void read_nodes(const Lowering *node, Forest *forest) {
    static const char *const NEXT[2] = {"nodes_falsenodeids", "nodes_truenodeids"};
    static const char *const IS_LEAF[2] = {"nodes_falseleafs", "nodes_trueleafs"};
    Numbers modes = ml_tensor(node, "nodes_modes"), leaves = ml_tensor(node, "leaf_weights");
    size_t count = forest->node_count = modes.count;
    BranchLists branches = ml_branch_lists(node, count, ml_tensor(node, "nodes_splits"));
    Numbers next[2], is_leaf[2];
    for (int side = 0; side < 2; side++) {
        next[side] = ml_counted(node, ml_integers(node, NEXT[side]), count, "node");
        is_leaf[side] = ml_counted(node, ml_integers(node, IS_LEAF[side]), count, "node");
    }
    Sets sets = read_sets(node);
    forest->nodes =
        graph_alloc(node->graph, count + leaves.count + 2 * sets.count, sizeof(TreeNode));
    read_leaves(node, forest, &leaves);
    for (size_t i = 0; i < count; i++) {
        size_t mode = ml_index(node, &modes, i, COMPARISON_MODES + 1);
        bool has_set = mode == COMPARISON_MODES;
        TreeNode branch = ml_branch(node, &branches, i, has_set ? MODE_EQUAL : mode);
        for (int side = 0; side < 2; side++)
            branch.next[side] = ml_index(node, &is_leaf[side], i, 2)
                                    ? count + ml_index(node, &next[side], i, leaves.count)
                                    : ml_index(node, &next[side], i, count);
        forest->nodes[i] = has_set ? test_next_set(node, forest, branch, &sets) : branch;
    }

    Numbers listed = ml_integers(node, "tree_roots");
    uint32_t *roots = graph_alloc(node->graph, listed.count, sizeof *roots);
    for (size_t i = 0; i < listed.count; i++)
        roots[i] = ml_index(node, &listed, i, count);
    forest->roots = roots;
    forest->tree_count = listed.count;
}

static int64_t numbered_choice(const Lowering *node, const char *name, int otherwise, int last) {
    int64_t number = integer_attribute(node, name, otherwise);
    if (number < 0 || number > last)
        refuse(node, "%s is %lld, and must be from 0 to %d", name, (long long)number, last);
    return number;
}

void lower_tree_ensemble(Lowering *node) {
    static const Aggregate AGGREGATES[] = {AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN,
                                           AGGREGATE_MAX};
    Aggregate aggregate = AGGREGATES[numbered_choice(node, "aggregate_function", 1, 3)];
    PostTransform transform = numbered_choice(node, "post_transform", POST_NONE, POST_PROBIT);
    Forest *forest = ml_new_forest(node, integer_attribute(node, "n_targets", 1));
    read_nodes(node, forest);
    Value *scores = ml_transformed(node, ml_forest_scores(node, forest, aggregate), transform);
    node->outputs[0] = graph_cast(node->graph, scores, node->inputs[0]->dtype);
}
