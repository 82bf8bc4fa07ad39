// An ensemble of decision trees, as the kernels of every device read it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a feature can compare with a threshold.
enum { IF_NAN = 1, IF_LESS = 2, IF_EQUAL = 4, IF_GREATER = 8 };

// Several branches may lead to one node.
typedef struct {
    union {
        double threshold; // of a branch
        struct {
            uint32_t first, count;
        } weights; // of a leaf
    };
    uint32_t next[2]; // where the test is false, and where it is true
    uint32_t feature;
    uint8_t true_if; // of the bits above
    bool is_leaf;
} TreeNode;

typedef struct {
    double value;
    uint32_t target;
} LeafWeight;

enum {
    MAX_TREE_NODES = 1 << 30, // and as many weights
    MAX_TREE_TARGETS = 1 << 16,
    MAX_TREE_STEPS = 1 << 17, // the branches on the way to a leaf, and its weights
};

typedef struct {
    TreeNode *nodes;
    const LeafWeight *weights;
    const uint32_t *roots;
    size_t node_count, weight_count, tree_count, target_count;

    // Set by graph_trees. A node of the graph gives a result for each row and each grove, which is
    // a run of trees that takes a row at most `grove_steps`. So no forest makes a long task.
    size_t *grove_starts; // and the end of the last
    size_t grove_count, grove_steps;
} Forest;
