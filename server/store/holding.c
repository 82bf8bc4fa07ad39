// The life of a holding.
#include "server/store/holding.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/memory.h"

Holding *holding_create(NameSpace space, const char *name, size_t file_room, Error *error) {
    Holding *holding = memory_alloc_zeroed(sizeof *holding + file_room * sizeof(StoredFile));
    if (!holding) {
        error_set_out_of_memory(error);
        return NULL;
    }
    holding->space = space;
    holding->references = 1;
    snprintf(holding->name, sizeof holding->name, "%s", name);
    return holding;
}

Holding *holding_copy(const Holding *holding, size_t more_files, Error *error) {
    Holding *copy =
        holding_create(holding->space, holding->name, holding->file_count + more_files, error);
    if (!copy)
        return NULL;
    copy->revision = holding->revision;
    copy->bundle = bundle_retain(holding->bundle);
    copy->model = model_retain(holding->model);
    copy->kind = holding->kind;
    copy->source_revision = holding->source_revision;
    copy->generation = holding->generation;
    copy->file_count = holding->file_count;
    memcpy(copy->files, holding->files, holding->file_count * sizeof(StoredFile));
    if (holding->uses.size > 0)
        buffer_append(&copy->uses, holding->uses.bytes, holding->uses.size);
    mappings_add_all(&copy->mappings, &holding->mappings);
    if (!copy->uses.failed && !copy->mappings.failed)
        return copy;
    error_set_out_of_memory(error);
    holding_release(copy);
    return NULL;
}

Holding *holding_retain(const Holding *holding) {
    Holding *counted = (Holding *)holding;
    if (counted)
        atomic_fetch_add_explicit(&counted->references, 1, memory_order_relaxed);
    return counted;
}

void holding_release(Holding *holding) {
    if (!holding || atomic_fetch_sub(&holding->references, 1) != 1)
        return;
    model_release(holding->model);
    bundle_release(holding->bundle);
    buffer_clear(&holding->uses);
    mappings_clear(&holding->mappings);
    free(holding->damage);
    memory_free(holding);
}

void holding_set_bundle(Holding *holding, Bundle *bundle) {
    bundle_release(holding->bundle);
    holding->bundle = bundle;
    holding->revision = bundle->revision;
}

bool holding_set_damage(Holding *holding, Error *error) {
    model_release(holding->model);
    holding->model = NULL;
    mappings_clear(&holding->mappings);
    holding->damage = strdup(error->message);
    *error = (Error){0};
    return holding->damage || fail_out_of_memory(error);
}

bool holding_check(const Holding *holding, const char *field, Error *error) {
    return !holding->damage ||
           fail(error, ERROR_DAMAGED, field,
                "the %s \"%s\" is damaged, so restore its files or PUT it anew: %s",
                holding->space == MODEL_NAMES ? "model" : "tensor", holding->name, holding->damage);
}

bool holding_is_spoilt(const Holding *holding) {
    return holding->bundle && !mappings_seem_intact(&holding->bundle->mappings);
}

const StoredFile *holding_find_file(const Holding *holding, const char *file) {
    for (size_t i = 0; holding && i < holding->file_count; i++)
        if (strcmp(holding->files[i].name.text, file) == 0)
            return &holding->files[i];
    return NULL;
}
