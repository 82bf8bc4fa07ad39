// Takes rows through decision trees. A task has some rows and one grove.
#include "compute/graph/trees.h"

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"

// A step waits for the one before, so several walks go side by side, and without branching.
enum { WALKS = 8, TASK_STEPS = 1 << 17, TASK_ROWS = 256 };

_Static_assert(MAX_TREE_TARGETS * sizeof(double) <= SUMS_BYTES, "a row's scores must fit");

typedef struct {
    const Head *head;
    const Forest *forest;
    size_t rows, task_rows;
} Walking;
HEAD_HOLDS(Walking);

// One row on its way through one tree.
typedef struct {
    const double *features;
    double *scores;
    uint32_t node;
} Walk;

static inline uint32_t step(const TreeNode *node, const double *features) {
    double feature = features[node->feature], threshold = node->threshold;
    // The place of IF_NAN, IF_LESS, IF_EQUAL or IF_GREATER.
    unsigned at_most = feature <= threshold, at_least = feature >= threshold;
    unsigned outcome = (at_most ^ at_least) + 2 * at_least;
    return node->next[node->true_if >> outcome & 1];
}

static void walk_to_leaves(const TreeNode *nodes, Walk walks[WALKS]) {
    for (uint32_t moved = true; moved;) {
        moved = false;
#pragma GCC unroll WALKS
        for (size_t i = 0; i < WALKS; i++) {
            uint32_t next = step(&nodes[walks[i].node], walks[i].features);
            moved |= next ^ walks[i].node;
            walks[i].node = next;
        }
    }
}

static void finish_walks(const Forest *forest, int op, Walk walks[WALKS], size_t count) {
    for (size_t i = count; i < WALKS; i++)
        walks[i] = walks[0];
    walk_to_leaves(forest->nodes, walks);
    for (size_t i = 0; i < count; i++) {
        const TreeNode *leaf = &forest->nodes[walks[i].node];
        const LeafWeight *weight = forest->weights + leaf->weights.first;
        for (size_t left = leaf->weights.count; left; left--, weight++) {
            double *score = &walks[i].scores[weight->target];
            if (op == OP_ADD)
                *score += weight->value;
            else if (op == OP_MIN ? weight->value < *score : weight->value > *score)
                *score = weight->value;
        }
    }
}

// All the rows go through a tree while it is in cache, and each row meets the trees in their order.
static void walk_grove(void *context, size_t task, Scratch *scratch) {
    const Walking *all = context;
    const Forest *forest = all->forest;
    const Tensor *input = all->head->inputs[0];
    size_t blocks = ceil_div(all->rows, all->task_rows), grove = task / blocks;
    size_t first = task % blocks * all->task_rows,
           rows = size_min(all->task_rows, all->rows - first);
    size_t width = input->shape.dims[1], targets = forest->target_count;
    const double *features = (const double *)input->data + first * width;
    int op = all->head->node->op;
    double *scores = (double *)scratch->sums, identity = trees_identity(op);
    for (size_t i = 0; i < rows * targets; i++)
        scores[i] = identity;

    Walk walks[WALKS];
    size_t count = 0;
    for (size_t tree = forest->grove_starts[grove]; tree < forest->grove_starts[grove + 1]; tree++)
        for (size_t row = 0; row < rows; row++) {
            walks[count++] =
                (Walk){features + row * width, scores + row * targets, forest->roots[tree]};
            if (count == WALKS) {
                finish_walks(forest, op, walks, count);
                count = 0;
            }
        }
    if (count)
        finish_walks(forest, op, walks, count);

    // With one grove, the rows' scores lie end to end in the result too.
    bool is_whole = forest->grove_count == 1;
    size_t lines = is_whole ? 1 : rows, length = is_whole ? rows * targets : targets;
    for (size_t line = 0; line < lines; line++) {
        size_t position = ((first + line) * forest->grove_count + grove) * targets;
        for (size_t done = 0; done < length; done += RUN)
            epilogue_apply(all->head->epilogue, position + done, size_min(RUN, length - done),
                           DTYPE_FP64, scores + line * length + done, scratch);
    }
}

Work trees_work(Head *head) {
    if (head->turn)
        return NO_WORK;
    Walking *all = head->state;
    const Forest *forest = head->node->table;
    size_t rows = head->inputs[0]->shape.dims[0], targets = forest->target_count;
    size_t row_steps = forest->grove_steps + targets;
    size_t most = size_min(TASK_STEPS / row_steps, SUMS_BYTES / sizeof(double) / targets);
    *all = (Walking){head, forest, rows, size_clamp(most, 1, TASK_ROWS)};
    double row_us = (double)targets * (head->node->value_us + epilogue_value_us(head->epilogue));
    return (Work){walk_grove, all, .count = ceil_div(rows, all->task_rows) * forest->grove_count,
                  .task_us = (double)size_min(rows, all->task_rows) * row_us};
}
