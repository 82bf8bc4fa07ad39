// Holdings in order of name. A tree never changes: setting a name makes another, which shares all
// but a few nodes with it. NULL is the empty tree. Any thread.
#pragma once

#include "server/store/holding.h"

typedef struct Tree Tree;

Tree *tree_retain(Tree *tree);
void tree_release(Tree *tree);

// Takes NAME or NAME/KEY. NULL if there is none.
const Holding *tree_find(const Tree *tree, const char *name);

// Replaces the tree by one in which the name has `holding`, or nothing if that is NULL.
bool tree_set(Tree **tree, const char *name, const Holding *holding, Error *error);

// False ends the walk, which then returns false too.
typedef bool VisitHolding(void *context, const Holding *holding);

// Visits, in order, the holdings that `except` does not have. What both share costs no time.
bool tree_each(const Tree *tree, const Tree *except, VisitHolding *visit, void *context);
