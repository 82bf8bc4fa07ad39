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
        bundle->references = 1;
        return bundle;
    }
    memory_free(bundle);
    error_set_out_of_memory(error);
    return NULL;
}

bool bundle_add(Bundle *bundle, const char *key, Tensor *tensor, Error *error) {
    size_t size = strlen(bundle->name) + (key ? 1 + strlen(key) : 0) + 1;
    char *name = memory_alloc(size);
    if (!name) {
        tensor_release(tensor);
        return fail_out_of_memory(error);
    }
    snprintf(name, size, "%s%s%s", bundle->name, key ? "/" : "", key ? key : "");
    bundle->has_keys = key;
    bundle->members[bundle->count++] = (BundleMember){name, .tensor = tensor};
    return true;
}

Bundle *bundle_of(const char *name, const char *key, Tensor *tensor, Error *error) {
    Bundle *bundle = tensor ? bundle_create(name, 1, error) : NULL;
    if (!bundle)
        tensor_release(tensor);
    else if (bundle_add(bundle, key, tensor, error))
        return bundle;
    bundle_release(bundle);
    return NULL;
}

Bundle *bundle_retain(Bundle *bundle) {
    if (bundle)
        atomic_fetch_add(&bundle->references, 1);
    return bundle;
}

void bundle_release(Bundle *bundle) {
    if (!bundle || atomic_fetch_sub(&bundle->references, 1) != 1)
        return;
    for (size_t i = 0; i < bundle->count; i++) {
        memory_free(bundle->members[i].name);
        tensor_release(bundle->members[i].tensor);
    }
    memory_free(bundle->members);
    mappings_clear(&bundle->mappings);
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

const char *bundle_key(const Bundle *bundle, const BundleMember *member) {
    return bundle->has_keys ? member->name + strlen(bundle->name) + 1 : NULL;
}

// A scale may be a stored tensor already, which other threads read.
static void mark_stored(Tensor *tensor) {
    if (tensor && !tensor->stored)
        tensor->stored = true;
}

static void finish_member(BundleMember *member) {
    Tensor *tensor = member->tensor;
    // Once stored, bare numbers are the fp32 values that a GET shows.
    if (tensor->as_fp64)
        tensor_forget_bare(tensor);
    mark_stored(tensor);
    mark_stored(tensor->quantisation.scale);
    mark_stored(tensor->quantisation.zero_point);
    digest_update(&member->digest, tensor);
}

static void add_up(Bundle *bundle) {
    Checksum sum = 0;
    bundle->bytes = 0;
    for (const BundleMember *member = bundle->members; member < bundle->members + bundle->count;
         member++) {
        bundle->bytes += tensor_whole_bytes(member->tensor);
        sum = bundle->has_keys
                  ? checksum_add_number(checksum_add_text(sum, bundle_key(bundle, member)),
                                        member->digest.revision)
                  : member->digest.revision;
    }
    bundle->revision = sum;
}

void bundle_finish(Bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++)
        finish_member(&bundle->members[i]);
    add_up(bundle);
}

// `added` may be NULL.
static bool join_member(Bundle *joined, const char *key, const BundleMember *first,
                        const BundleMember *added, const Growth *growth, Error *error) {
    Tensor *tensor = added ? tensor_grow(first->tensor, added->tensor, growth, error)
                           : tensor_retain(first->tensor);
    if (!tensor)
        return key && !error_is_shortage(error) &&
               fail(error, error->code, NULL, "%.100s: %s", first->name, error->message);
    if (!bundle_add(joined, key, tensor, error))
        return false;
    BundleMember *member = &joined->members[joined->count - 1];
    member->digest = first->digest;
    if (added)
        finish_member(member);
    return true;
}

bool bundle_borrows(const Bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++) {
        const Tensor *tensor = bundle->members[i].tensor;
        if (tensor_lies_in_file(tensor) || tensor_lies_in_file(tensor->quantisation.scale) ||
            tensor_lies_in_file(tensor->quantisation.zero_point))
            return true;
    }
    return false;
}

// A file may go once it has been copied soundly, unless packed weights still come from it.
static bool pass_on_mappings(Bundle *joined, const Bundle *bundle, const Growth *growth,
                             Error *error) {
    if (bundle->mappings.count > 0 && growth->is_unused && !bundle_borrows(joined))
        return mappings_check(&bundle->mappings, error);
    mappings_add_all(&joined->mappings, &bundle->mappings);
    return !joined->mappings.failed || fail_out_of_memory(error);
}

Bundle *bundle_join(const Bundle *bundle, const Bundle *more, const Growth *growth, Error *error) {
    Bundle *joined = bundle_create(bundle->name, bundle->count + more->count, error);
    if (!joined)
        return NULL;
    joined->conversion = bundle->conversion;
    if (bundle->notes.size > 0)
        buffer_append(&joined->notes, bundle->notes.bytes, bundle->notes.size);
    bool done = !joined->notes.failed || fail_out_of_memory(error);
    for (size_t i = 0, j = 0; done && (i < bundle->count || j < more->count);) {
        int order = i == bundle->count ? 1
                    : j == more->count ? -1
                                       : strcmp(bundle->members[i].name, more->members[j].name);
        const Bundle *from = order <= 0 ? bundle : more;
        const BundleMember *first = &from->members[order <= 0 ? i++ : j++];
        done = join_member(joined, bundle_key(from, first), first,
                           order == 0 ? &more->members[j++] : NULL, growth, error);
    }
    if (done && pass_on_mappings(joined, bundle, growth, error)) {
        add_up(joined);
        return joined;
    }
    bundle_release(joined);
    return NULL;
}
