// Tree ensembles as the classifier and the regressor list them: each node under the id of its tree
// and an id of its own, and each weight under those of its leaf.
#include <stdlib.h>

#include "proto/onnx/ml_trees.h"

typedef struct {
    int64_t tree, id;
    uint32_t place;
} NodeName;

// The nodes' names, sorted.
typedef struct {
    NodeName *names;
    size_t count;
} Directory;

// What the attributes of the weights are called.
typedef struct {
    const char *trees, *leaves, *targets, *floats, *tensor;
} WeightNames;

static int compare_names(const void *left, const void *right) {
    const NodeName *a = left, *b = right;
    return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree)
                              : (a->id > b->id) - (a->id < b->id);
}

static const int64_t *ids(const Lowering *node, const char *name, size_t count, const char *each) {
    return ml_counted(node, ml_integers(node, name), count, each).data;
}

static uint32_t find_node(const Lowering *node, const Directory *directory, int64_t tree,
                          int64_t id) {
    const NodeName *name = bsearch(&(NodeName){.tree = tree, .id = id}, directory->names,
                                   directory->count, sizeof *name, compare_names);
    if (!name)
        refuse(node, "tree %lld has no node %lld", (long long)tree, (long long)id);
    return name->place;
}

// Also finds the roots: each is the first node that is listed for its tree.
static Directory name_nodes(const Lowering *node, Forest *forest, const int64_t *trees) {
    size_t count = forest->node_count;
    const int64_t *own = ids(node, "nodes_nodeids", count, "node");
    NodeName *names = lowering_alloc(node, count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = (NodeName){trees[i], own[i], i};
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (i && !compare_names(&names[i - 1], &names[i]))
            refuse(node, "tree %lld has two nodes with the id %lld", (long long)names[i].tree,
                   (long long)names[i].id);
        forest->tree_count += !i || names[i - 1].tree != names[i].tree;
    }
    uint32_t *roots = graph_alloc(node->graph, forest->tree_count, sizeof *roots);
    for (size_t i = 0, found = 0; i < count; i++)
        if (!i || names[i - 1].tree != names[i].tree)
            roots[found++] = names[i].place;
        else
            roots[found - 1] = size_min(roots[found - 1], names[i].place);
    forest->roots = roots;
    return (Directory){names, count};
}

static Directory read_nodes(const Lowering *node, Forest *forest) {
    Integers modes = choices_attribute(
        node, "nodes_modes", "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ LEAF");
    size_t count = forest->node_count = modes.count;
    BranchLists branches = ml_branch_lists(node, count,
                                           ml_either(node, ml_floats(node, "nodes_values"),
                                                     ml_tensor(node, "nodes_values_as_tensor")));
    const int64_t *trees = ids(node, "nodes_treeids", count, "node");
    const int64_t *next[2] = {ids(node, "nodes_falsenodeids", count, "node"),
                              ids(node, "nodes_truenodeids", count, "node")};
    Directory directory = name_nodes(node, forest, trees);
    forest->nodes = graph_alloc(node->graph, count, sizeof *forest->nodes);
    for (size_t i = 0; i < count; i++) {
        TreeNode *own = &forest->nodes[i];
        own->is_leaf = modes.at[i] == COMPARISON_MODES;
        if (own->is_leaf)
            continue;
        *own = ml_branch(node, &branches, i, modes.at[i]);
        for (int side = 0; side < 2; side++)
            own->next[side] = find_node(node, &directory, trees[i], next[side][i]);
    }
    return directory;
}

// Puts the weights of each leaf together. Zeros are left out of sums: most of a classifier's are.
static LeafWeight *read_weights(const Lowering *node, Forest *forest, const Directory *directory,
                                const WeightNames *names, int op) {
    Numbers values =
        ml_either(node, ml_floats(node, names->floats), ml_tensor(node, names->tensor));
    Numbers targets = ml_counted(node, ml_integers(node, names->targets), values.count, "weight");
    const int64_t *trees = ids(node, names->trees, values.count, "weight");
    const int64_t *leaves = ids(node, names->leaves, values.count, "weight");
    TreeNode **owners = lowering_alloc(node, values.count, sizeof *owners);
    for (size_t i = 0; i < values.count; i++) {
        TreeNode *leaf = &forest->nodes[find_node(node, directory, trees[i], leaves[i])];
        // Old converters gave weights to branches too, which no row ends at.
        if (leaf->is_leaf && (op != OP_ADD || ml_number(&values, i) != 0)) {
            owners[i] = leaf;
            leaf->weights.count++;
        }
    }
    for (TreeNode *leaf = forest->nodes; leaf < forest->nodes + forest->node_count; leaf++)
        if (leaf->is_leaf)
            leaf->weights.first = forest->weight_count += leaf->weights.count;
    LeafWeight *weights = graph_alloc(node->graph, forest->weight_count, sizeof *weights);
    for (size_t i = values.count; i-- > 0;)
        if (owners[i])
            weights[--owners[i]->weights.first] = (LeafWeight){
                ml_number(&values, i), ml_index(node, &targets, i, forest->target_count)};
    forest->weights = weights;
    return weights;
}

static Numbers base_values(const Lowering *node) {
    return ml_either(node, ml_floats(node, "base_values"),
                     ml_tensor(node, "base_values_as_tensor"));
}

// Rounded before any class is chosen, so that a tie of weights that were rounded to fp32 is a tie.
static Value *final_scores(const Lowering *node, Forest *forest, Aggregate aggregate) {
    Value *scores = ml_forest_scores(node, forest, aggregate);
    Numbers base = base_values(node);
    if (base.count) {
        ml_counted(node, base, forest->target_count, "score");
        scores = graph_binary(node->graph, OP_ADD, scores, ml_vector(node, base, DTYPE_FP64));
    }
    return graph_cast(node->graph, scores, DTYPE_FP32);
}

void lower_tree_regressor(Lowering *node) {
    static const WeightNames NAMES = {"target_treeids", "target_nodeids", "target_ids",
                                      "target_weights", "target_weights_as_tensor"};
    Aggregate aggregate = choice_attribute(node, "aggregate_function", "SUM AVERAGE MIN MAX");
    Forest *forest = ml_new_forest(node, integer_attribute(node, "n_targets", 1));
    Directory directory = read_nodes(node, forest);
    read_weights(node, forest, &directory, &NAMES, ml_aggregate_op(aggregate));
    node->outputs[0] =
        ml_transformed(node, final_scores(node, forest, aggregate), ml_post_transform(node));
}

// Converters write two classes as one score, for the second, under either class's id.
static bool has_one_score(const Lowering *node, const Classes *classes) {
    Integers targets = integers_attribute(node, "class_ids");
    for (size_t i = 1; i < targets.count; i++)
        if (targets.at[i] != targets.at[0])
            return false;
    return classes->count == 2 && base_values(node).count < 2;
}

void lower_tree_classifier(Lowering *node) {
    static const WeightNames NAMES = {"class_treeids", "class_nodeids", "class_ids",
                                      "class_weights", "class_weights_as_tensor"};
    Classes classes = ml_classes(node, "classlabels_int64s");
    Forest *forest = ml_new_forest(node, (int64_t)classes.count);
    Directory directory = read_nodes(node, forest);
    LeafWeight *weights = read_weights(node, forest, &directory, &NAMES, OP_ADD);
    if (!has_one_score(node, &classes)) {
        Value *scores = final_scores(node, forest, AGGREGATE_SUM);
        ml_classify(node, &classes, scores, scores);
        return;
    }
    // Nothing in the file says whether that score is a probability or a margin.
    bool is_probability = ml_post_transform(node) == POST_NONE;
    for (size_t i = 0; i < forest->weight_count; i++) {
        is_probability &= weights[i].value >= 0;
        weights[i].target = 0;
    }
    forest->target_count = 1;
    Value *scores = ml_both_scores(node, final_scores(node, forest, AGGREGATE_SUM), is_probability);
    ml_classify(node, &classes, scores, scores);
}
