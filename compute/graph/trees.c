// Checks a forest so that its kernel need not, and divides it into groves.
#include "compute/graph/trees.h"

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/graph/build.h"

// A grove writes every target, so it must do enough other work for each.
enum { GROVE_STEPS = 2048, GROVE_STEPS_FOR_A_TARGET = 8 };
static const double STEPS_PER_US = 300;

double trees_identity(int op) {
    return op == OP_ADD ? 0 : op == OP_MIN ? INFINITY : -INFINITY;
}

static void require_index(Graph *graph, size_t index, size_t count, const char *what) {
    if (index >= count)
        graph_refuse(graph, ERROR_INVALID_DATA, "a tree refers to %s %zu, of only %zu", what, index,
                     count);
}

// Returns how many features a row must have. Leaves read the first, to no effect.
static size_t check_indices(Graph *graph, const Forest *forest) {
    size_t features = 1;
    for (size_t i = 0; i < forest->tree_count; i++)
        require_index(graph, forest->roots[i], forest->node_count, "node");
    for (size_t i = 0; i < forest->weight_count; i++)
        require_index(graph, forest->weights[i].target, forest->target_count, "target");
    for (size_t i = 0; i < forest->node_count; i++) {
        TreeNode *node = &forest->nodes[i];
        if (node->is_leaf) {
            *node = (TreeNode){.weights = node->weights, .next = {i, i}, .is_leaf = true};
            if (node->weights.count)
                require_index(graph, (size_t)node->weights.first + node->weights.count - 1,
                              forest->weight_count, "weight");
        }
        require_index(graph, size_max(node->next[0], node->next[1]), forest->node_count, "node");
        features = size_max(features, (size_t)node->feature + 1);
    }
    return features;
}

// Lists each node after all that lead to it. False if there is a cycle. `parents` starts as zeros.
static bool order_nodes(const Forest *forest, uint32_t *parents, uint32_t *order) {
    for (size_t i = 0; i < forest->node_count; i++)
        for (int side = 0; side < 2 && !forest->nodes[i].is_leaf; side++)
            parents[forest->nodes[i].next[side]]++;
    size_t listed = 0;
    for (size_t i = 0; i < forest->node_count; i++)
        if (!parents[i])
            order[listed++] = i;
    for (size_t i = 0; i < listed; i++) {
        const TreeNode *node = &forest->nodes[order[i]];
        for (int side = 0; side < 2 && !node->is_leaf; side++)
            if (--parents[node->next[side]] == 0)
                order[listed++] = node->next[side];
    }
    return listed == forest->node_count;
}

// The most steps from each node on.
static void count_steps(const Forest *forest, const uint32_t *order, uint32_t *steps) {
    for (size_t i = forest->node_count; i-- > 0;) {
        const TreeNode *node = &forest->nodes[order[i]];
        steps[order[i]] =
            1 + (node->is_leaf ? node->weights.count
                               : size_max(steps[node->next[0]], steps[node->next[1]]));
    }
}

// Returns the most steps that any one tree takes.
static size_t divide_into_groves(Forest *forest, const uint32_t *steps) {
    size_t room = size_max(GROVE_STEPS, GROVE_STEPS_FOR_A_TARGET * forest->target_count);
    size_t taken = 0, longest = 0;
    forest->grove_count = 1;
    for (size_t tree = 0; tree < forest->tree_count; tree++) {
        size_t more = steps[forest->roots[tree]];
        if (taken && taken + more > room) {
            forest->grove_starts[forest->grove_count++] = tree;
            taken = 0;
        }
        taken += more;
        longest = size_max(longest, more);
        forest->grove_steps = size_max(forest->grove_steps, taken);
    }
    forest->grove_starts[forest->grove_count] = forest->tree_count;
    return longest;
}

static void measure(Graph *graph, Forest *forest) {
    forest->grove_starts = graph_alloc(graph, forest->tree_count + 2, sizeof(size_t));
    size_t count = forest->node_count;
    uint32_t *counts = memory_alloc(2 * (count + 1) * sizeof *counts);
    if (!counts) {
        Error error;
        error_set_out_of_memory(&error);
        graph_pass_on(graph, &error);
    }
    memset(counts, 0, count * sizeof *counts);
    uint32_t *order = counts + count;
    bool ends = order_nodes(forest, counts, order);
    if (ends)
        count_steps(forest, order, counts);
    size_t longest = ends ? divide_into_groves(forest, counts) : 0;
    memory_free(counts);
    if (!ends)
        graph_refuse(graph, ERROR_INVALID_DATA, "the branches of a tree form a cycle");
    if (longest > MAX_TREE_STEPS)
        graph_refuse(graph, ERROR_TOO_LARGE,
                     "a path through a tree has %zu nodes and weights, over the limit of %d",
                     longest, MAX_TREE_STEPS);
}

Value *graph_trees(Graph *graph, int op, Value *rows, Forest *forest) {
    if (size_max(forest->node_count, forest->weight_count) > MAX_TREE_NODES)
        graph_refuse(graph, ERROR_TOO_LARGE, "trees may have at most %d nodes, and as many weights",
                     MAX_TREE_NODES);
    if (forest->target_count < 1 || forest->target_count > MAX_TREE_TARGETS)
        graph_refuse(graph, ERROR_INVALID_DATA, "trees must have from 1 to %d targets or classes",
                     MAX_TREE_TARGETS);
    dim_require_at_most(graph, (Dim)check_indices(graph, forest), rows->dims.at[1],
                        "the features that the trees read and those that a row has");
    measure(graph, forest);

    Value *features = graph_dense(graph, graph_cast(graph, rows, DTYPE_FP64));
    Node *node = graph_new_node(graph, PRIMITIVE_TREES, &features, 1);
    node->op = op;
    node->lane = DTYPE_FP64;
    node->table = forest;
    node->value_us = (double)forest->grove_steps / STEPS_PER_US / (double)forest->target_count;
    Dim row_count = rows->dims.at[0], targets = (Dim)forest->target_count;
    graph_new_output(graph, node, DTYPE_FP64,
                     &(Dims){3, {row_count, (Dim)forest->grove_count, targets}});
    Value *result = graph_add(graph, node);
    if (forest->grove_count > 1)
        result = graph_reduce(graph, op, result, 1U << 1);
    if (op != OP_ADD)
        result = graph_select(graph, graph_binary_scalar(graph, OP_EQ, result, trees_identity(op)),
                              graph_scalar(graph, DTYPE_FP64, 0), result);
    return graph_reshape(graph, result, &(Dims){2, {row_count, targets}});
}
