// A treap whose priorities are the checksums of the names, so its depth is logarithmic.
#include "server/store/tree.h"

#include <stdlib.h>

struct Tree {
    atomic_size_t references;
    Holding *holding;
    Checksum priority;
    Tree *left, *right;
};

Tree *tree_retain(Tree *tree) {
    if (tree)
        atomic_fetch_add_explicit(&tree->references, 1, memory_order_relaxed);
    return tree;
}

void tree_release(Tree *tree) {
    if (!tree || atomic_fetch_sub(&tree->references, 1) != 1)
        return;
    holding_release(tree->holding);
    tree_release(tree->left);
    tree_release(tree->right);
    free(tree);
}

static const Tree *find_node(const Tree *tree, const char *name) {
    size_t length = strcspn(name, "/");
    while (tree) {
        int order = strncmp(name, tree->holding->name, length);
        if (order == 0 && !tree->holding->name[length])
            break;
        tree = order > 0 ? tree->right : tree->left;
    }
    return tree;
}

const Holding *tree_find(const Tree *tree, const char *name) {
    const Tree *node = find_node(tree, name);
    return node ? node->holding : NULL;
}

// The functions below return new references. A failed allocation is checked once, at the end.
typedef struct {
    const char *name;
    Tree node; // the one to add, if it has a holding
    bool failed;
} Setting;

// Takes over both branches.
static Tree *remake(const Tree *node, Tree *left, Tree *right, Setting *setting) {
    Tree *tree = malloc(sizeof *tree);
    if (tree) {
        *tree = (Tree){1, holding_retain(node->holding), node->priority, left, right};
    } else {
        setting->failed = true;
        tree_release(left);
        tree_release(right);
    }
    return tree;
}

// The part before the name, which the tree does not have, or the part after it.
static Tree *cut(Tree *tree, bool before, Setting *setting) {
    if (!tree)
        return NULL;
    if ((strcmp(tree->holding->name, setting->name) < 0) != before)
        return cut(before ? tree->left : tree->right, before, setting);
    return before
               ? remake(tree, tree_retain(tree->left), cut(tree->right, true, setting), setting)
               : remake(tree, cut(tree->left, false, setting), tree_retain(tree->right), setting);
}

static Tree *join(Tree *left, Tree *right, Setting *setting) {
    if (!left || !right)
        return tree_retain(left ? left : right);
    return left->priority > right->priority
               ? remake(left, tree_retain(left->left), join(left->right, right, setting), setting)
               : remake(right, join(left, right->left, setting), tree_retain(right->right),
                        setting);
}

static Tree *set(Tree *tree, Setting *setting) {
    const Tree *node = &setting->node;
    if (!tree || node->priority > tree->priority)
        return node->holding
                   ? remake(node, cut(tree, true, setting), cut(tree, false, setting), setting)
                   : tree_retain(tree);
    int order = strcmp(setting->name, tree->holding->name);
    if (order == 0 && !node->holding)
        return join(tree->left, tree->right, setting);
    return remake(order == 0 ? node : tree,
                  order < 0 ? set(tree->left, setting) : tree_retain(tree->left),
                  order > 0 ? set(tree->right, setting) : tree_retain(tree->right), setting);
}

bool tree_set(Tree **tree, const char *name, const Holding *holding, Error *error) {
    Setting setting = {
        name, .node = {.holding = (Holding *)holding, .priority = checksum_add_text(0, name)}};
    Tree *next = set(*tree, &setting);
    tree_release(setting.failed ? next : *tree);
    if (setting.failed)
        return fail_out_of_memory(error);
    *tree = next;
    return true;
}

bool tree_each(const Tree *tree, const Tree *except, VisitHolding *visit, void *context) {
    const Tree *other = tree ? find_node(except, tree->holding->name) : NULL;
    return other == tree ||
           (tree_each(tree->left, except, visit, context) &&
            ((other && other->holding == tree->holding) || visit(context, tree->holding)) &&
            tree_each(tree->right, except, visit, context));
}
