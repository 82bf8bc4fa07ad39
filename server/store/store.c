// The index of the store: a sorted array under a mutex, as lookups are many and changes few.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "server/store/internal.h"

Store *store_create(const char *path, bool read_only, Error *error) {
    Store *store = malloc(sizeof *store);
    if (!store) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *store = (Store){.mutex = PTHREAD_MUTEX_INITIALIZER, .changes = PTHREAD_MUTEX_INITIALIZER};
    if (directory_open(&store->directory, path, read_only, error))
        return store;
    store_destroy(store);
    return NULL;
}

void store_destroy(Store *store) {
    if (!store)
        return;
    for (size_t i = 0; i < store->count; i++)
        bundle_destroy(store->bundles[i]);
    memory_free((void *)store->bundles);
    directory_close(&store->directory);
    free(store);
}

bool store_check_name(const char *name, Error *error) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("._-", name[length])))
        length++;
    if (length > 0 && length <= MAX_NAME_LENGTH && !name[length])
        return true;
    return fail(error, ERROR_INVALID_VALUE, "name",
                "\"%.140s\" cannot be a name: use up to %d letters, digits, dots, underscores and "
                "hyphens, starting with a letter or digit",
                name, MAX_NAME_LENGTH);
}

bool store_check_writable(const Store *store, Error *error) {
    return directory_check_writable(&store->directory, error);
}

int store_draft_directory(const Store *store) {
    return store->directory.descriptor;
}

void store_report_unknown(const char *name, Error *error) {
    error_set(error, ERROR_NOT_FOUND, "name",
              "no tensor is stored as \"%.140s\"; GET /v1/tensors lists those that are", name);
}

// Sets `index` to where the name's bundle is, or to where it belongs.
static bool locate(const Store *store, const char *name, size_t *index) {
    size_t low = 0, high = store->count, length = strcspn(name, "/");
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(store->bundles[middle]->name, name, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < store->count && strncmp(store->bundles[low]->name, name, length) == 0 &&
           !store->bundles[low]->name[length];
}

Bundle *index_find(const Store *store, const char *name) {
    size_t index;
    return locate(store, name, &index) ? store->bundles[index] : NULL;
}

bool index_reserve(Store *store, Error *error) {
    if (store->count < store->capacity)
        return true;
    size_t capacity = size_max(16, size_mul(store->capacity, 2));
    pthread_mutex_lock(&store->mutex);
    void *bundles = memory_resize((void *)store->bundles, size_mul(capacity, sizeof(Bundle *)));
    if (bundles) {
        store->bundles = (Bundle **)bundles;
        store->capacity = capacity;
    }
    pthread_mutex_unlock(&store->mutex);
    return bundles || fail_out_of_memory(error);
}

Bundle *index_set(Store *store, const char *name, Bundle *bundle) {
    size_t index;
    pthread_mutex_lock(&store->mutex);
    Bundle *old = locate(store, name, &index) ? store->bundles[index] : NULL;
    size_t removed = old != NULL, added = bundle != NULL;
    memmove((void *)&store->bundles[index + added], (void *)&store->bundles[index + removed],
            (store->count - index - removed) * sizeof(Bundle *));
    if (bundle)
        store->bundles[index] = bundle;
    store->count += added - removed;
    store->usage.tensors += (bundle ? bundle->count : 0) - (old ? old->count : 0);
    store->usage.bytes += bundle_bytes(bundle) - bundle_bytes(old);
    pthread_mutex_unlock(&store->mutex);
    return old;
}

void index_set_member(Store *store, Bundle *bundle, BundleMember *member, Tensor *tensor) {
    Tensor *old = member->tensor;
    pthread_mutex_lock(&store->mutex);
    store->usage.bytes -= bundle_bytes(bundle);
    member->tensor = tensor;
    store->usage.bytes += bundle_bytes(bundle);
    pthread_mutex_unlock(&store->mutex);
    tensor_release(old);
}

static AppendTarget look_up(Store *store, const char *name) {
    AppendTarget found = {0};
    pthread_mutex_lock(&store->mutex);
    const Bundle *bundle = index_find(store, name);
    const BundleMember *member = bundle_find(bundle, name);
    if (member)
        found = (AppendTarget){tensor_retain(member->tensor), bundle->conversion};
    pthread_mutex_unlock(&store->mutex);
    return found;
}

Tensor *store_find(Store *store, const char *name) {
    return look_up(store, name).tensor;
}

bool store_find_target(Store *store, const char *name, AppendTarget *target, Error *error) {
    *target = look_up(store, name);
    if (!target->tensor)
        store_report_unknown(name, error);
    return target->tensor;
}

size_t store_each(Store *store, const char *name,
                  void (*visit)(void *context, const char *name, const Tensor *), void *context) {
    pthread_mutex_lock(&store->mutex);
    size_t first = 0, end = store->count, visited = 0;
    if (name)
        end = !strchr(name, '/') && locate(store, name, &first) ? first + 1 : 0;
    for (size_t i = first; i < end; i++) {
        const Bundle *bundle = store->bundles[i];
        for (size_t j = 0; j < bundle->count; j++, visited++)
            visit(context, bundle->members[j].name, bundle->members[j].tensor);
    }
    pthread_mutex_unlock(&store->mutex);
    return visited;
}

StoreUsage store_usage(Store *store) {
    pthread_mutex_lock(&store->mutex);
    StoreUsage usage = store->usage;
    pthread_mutex_unlock(&store->mutex);
    return usage;
}

static Tensor *find_now(void *store, const char *name) {
    return store_find(store, name);
}

Catalog store_catalog(Store *store) {
    return (Catalog){.find_tensor = find_now, .context = store};
}

void store_lock(Store *store) {
    pthread_mutex_lock(&store->changes);
}

void store_unlock(Store *store) {
    pthread_mutex_unlock(&store->changes);
}

void store_observe(Store *store, const StoreObserver *observer) {
    store->observer = *observer;
}
