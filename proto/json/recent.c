// Keeps the latest parse trees in a ring, which is searched whole.
#include "proto/json/recent.h"

#include <string.h>

static _Thread_local RecentTrees *mine;

void recent_trees_use(RecentTrees *trees) {
    mine = trees;
}

void recent_trees_clear(RecentTrees *trees) {
    for (size_t i = 0; i < RECENT_COUNT; i++) {
        json_decref(trees->entries[i].tree);
        trees->entries[i].tree = NULL;
    }
}

json_t *recent_trees_find(const Buffer *skeleton) {
    for (size_t i = 0; mine && i < RECENT_COUNT; i++)
        if (mine->entries[i].tree && mine->entries[i].size == skeleton->size &&
            memcmp(mine->entries[i].skeleton, skeleton->bytes, skeleton->size) == 0)
            return json_incref(mine->entries[i].tree);
    return NULL;
}

void recent_trees_add(const Buffer *skeleton, json_t *tree) {
    if (!mine || !tree || skeleton->size > RECENT_BYTES)
        return;
    size_t i = mine->oldest++ % RECENT_COUNT;
    json_decref(mine->entries[i].tree);
    mine->entries[i].tree = json_incref(tree);
    mine->entries[i].size = skeleton->size;
    memcpy(mine->entries[i].skeleton, skeleton->bytes, skeleton->size);
}
