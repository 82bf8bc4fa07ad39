// The members of a bundle.
#include "server/store/bundle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

Bundle *bundle_create(const char *name, size_t capacity, Error *error) {
    Bundle *bundle = memory_alloc_zeroed(sizeof *bundle);
    if (bundle && (bundle->members = memory_alloc(size_mul(capacity, sizeof(BundleMember))))) {
        snprintf(bundle->name, sizeof bundle->name, "%s", name);
        return bundle;
    }
    memory_free(bundle);
    error_set_out_of_memory(error);
    return NULL;
}

bool bundle_add(Bundle *bundle, const char *key, Tensor *tensor, Error *error) {
    size_t size = sizeof bundle->name + 1 + (key ? strlen(key) : 0);
    char *name = memory_alloc(size);
    if (!name) {
        tensor_release(tensor);
        return fail_out_of_memory(error);
    }
    snprintf(name, size, "%s%s%s", bundle->name, key ? "/" : "", key ? key : "");
    bundle->has_keys = key;
    bundle->members[bundle->count++] = (BundleMember){name, tensor};
    return true;
}

Bundle *bundle_of(const char *name, const char *key, Tensor *tensor, Error *error) {
    Bundle *bundle = tensor ? bundle_create(name, 1, error) : NULL;
    if (!bundle)
        tensor_release(tensor);
    else if (bundle_add(bundle, key, tensor, error))
        return bundle;
    bundle_destroy(bundle);
    return NULL;
}

void bundle_destroy(Bundle *bundle) {
    if (!bundle)
        return;
    for (size_t i = 0; i < bundle->count; i++) {
        memory_free(bundle->members[i].name);
        tensor_release(bundle->members[i].tensor);
    }
    memory_free(bundle->members);
    buffer_clear(&bundle->notes);
    buffer_clear(&bundle->skipped.json);
    memory_free(bundle);
}

static int compare_with_member(const void *name, const void *member) {
    return strcmp(name, ((const BundleMember *)member)->name);
}

BundleMember *bundle_find(const Bundle *bundle, const char *name) {
    return bundle ? bsearch(name, bundle->members, bundle->count, sizeof(BundleMember),
                            compare_with_member)
                  : NULL;
}

size_t bundle_bytes(const Bundle *bundle) {
    size_t bytes = 0;
    for (size_t i = 0; bundle && i < bundle->count; i++)
        bytes += tensor_whole_bytes(bundle->members[i].tensor);
    return bytes;
}

const char *bundle_key(const Bundle *bundle, const BundleMember *member) {
    return bundle->has_keys ? member->name + strlen(bundle->name) + 1 : NULL;
}

// A scale may be a stored tensor already, which other threads read.
static void mark_stored(Tensor *tensor) {
    if (tensor && !tensor->stored)
        tensor->stored = true;
}

void bundle_mark_stored(const Bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++) {
        Tensor *tensor = bundle->members[i].tensor;
        // Once stored, bare numbers are the fp32 values that a GET shows.
        tensor_release(tensor->as_fp64);
        tensor->as_fp64 = NULL;
        mark_stored(tensor);
        mark_stored(tensor->quantisation.scale);
        mark_stored(tensor->quantisation.zero_point);
    }
}
