// A sorted array under a mutex: lookups are many and changes few.
#include "server/store/store.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/checked.h"
#include "compute/memory.h"

enum { MAX_NAME_LENGTH = 128 };

typedef struct {
    char name[MAX_NAME_LENGTH + 1];
    Tensor *tensor;
} Entry;

struct Store {
    pthread_mutex_t mutex, changes;
    StoreObserver observer;
    Entry *entries;
    size_t count, capacity, bytes;
};

Store *store_create(Error *error) {
    Store *store = malloc(sizeof *store);
    if (store)
        *store = (Store){.mutex = PTHREAD_MUTEX_INITIALIZER, .changes = PTHREAD_MUTEX_INITIALIZER};
    else
        (void)fail_out_of_memory(error);
    return store;
}

void store_destroy(Store *store) {
    if (!store)
        return;
    for (size_t i = 0; i < store->count; i++)
        tensor_release(store->entries[i].tensor);
    memory_free(store->entries);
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

static size_t footprint(const Tensor *tensor) {
    if (!tensor)
        return 0;
    const Tensor *scale = tensor->quantisation.scale, *zero = tensor->quantisation.zero_point;
    return tensor_bytes(tensor) + (scale ? tensor_bytes(scale) : 0) +
           (zero ? tensor_bytes(zero) : 0);
}

// Sets `index` to where the name is, or to where it belongs.
static bool locate(const Store *store, const char *name, size_t *index) {
    size_t low = 0, high = store->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(store->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < store->count && strcmp(store->entries[low].name, name) == 0;
}

static bool insert_entry(Store *store, size_t index, const char *name) {
    if (store->count == store->capacity) {
        size_t capacity = size_max(16, size_mul(store->capacity, 2));
        Entry *entries = memory_resize(store->entries, size_mul(capacity, sizeof *entries));
        if (!entries)
            return false;
        store->entries = entries;
        store->capacity = capacity;
    }
    Entry *entry = &store->entries[index];
    memmove(entry + 1, entry, (store->count++ - index) * sizeof *entry);
    snprintf(entry->name, sizeof entry->name, "%s", name);
    entry->tensor = NULL;
    return true;
}

static bool place(Store *store, const char *name, Tensor *tensor, Error *error) {
    size_t index;
    Tensor *old = NULL;
    pthread_mutex_lock(&store->mutex);
    bool placed = locate(store, name, &index) || insert_entry(store, index, name);
    if (placed) {
        old = store->entries[index].tensor;
        store->entries[index].tensor = tensor_retain(tensor);
        store->bytes += footprint(tensor) - footprint(old);
    }
    pthread_mutex_unlock(&store->mutex);
    tensor_release(old);
    return placed || fail(error, ERROR_NO_ROOM, NULL, "there is no room for another tensor");
}

Tensor *store_find(Store *store, const char *name) {
    size_t index;
    pthread_mutex_lock(&store->mutex);
    Tensor *tensor =
        locate(store, name, &index) ? tensor_retain(store->entries[index].tensor) : NULL;
    pthread_mutex_unlock(&store->mutex);
    return tensor;
}

static bool displace(Store *store, const char *name, Error *error) {
    size_t index;
    Tensor *old = NULL;
    pthread_mutex_lock(&store->mutex);
    bool found = locate(store, name, &index);
    if (found) {
        Entry *entry = &store->entries[index];
        old = entry->tensor;
        store->bytes -= footprint(old);
        memmove(entry, entry + 1, (--store->count - index) * sizeof *entry);
    }
    pthread_mutex_unlock(&store->mutex);
    tensor_release(old);
    return found ||
           fail(error, ERROR_NOT_FOUND, "name",
                "no tensor is stored as \"%.140s\"; GET /v1/tensors lists those that are", name);
}

void store_each(Store *store, void (*visit)(void *context, const char *name, const Tensor *),
                void *context) {
    pthread_mutex_lock(&store->mutex);
    for (size_t i = 0; i < store->count; i++)
        visit(context, store->entries[i].name, store->entries[i].tensor);
    pthread_mutex_unlock(&store->mutex);
}

StoreUsage store_usage(Store *store) {
    pthread_mutex_lock(&store->mutex);
    StoreUsage usage = {store->count, store->bytes};
    pthread_mutex_unlock(&store->mutex);
    return usage;
}

typedef struct {
    Store *store;
    const char *name;
    Tensor *tensor;
} Change;

static Tensor *find_after(void *context, const char *name) {
    Change *change = context;
    return strcmp(name, change->name) == 0 ? tensor_retain(change->tensor)
                                           : store_find(change->store, name);
}

static bool apply(Store *store, const char *name, Tensor *tensor, Error *error) {
    const StoreObserver *observer = &store->observer;
    Catalog after = {.find_tensor = find_after, .context = &(Change){store, name, tensor}};
    store_lock(store);
    bool done = !observer->propose || observer->propose(observer->context, name, &after, error);
    if (done) {
        done = tensor ? place(store, name, tensor, error) : displace(store, name, error);
        if (observer->settle)
            observer->settle(observer->context, done);
    }
    store_unlock(store);
    return done;
}

bool store_put(Store *store, const char *name, Tensor *tensor, Error *error) {
    // Once stored, bare numbers are the fp32 values that a GET shows.
    tensor_release(tensor->as_fp64);
    tensor->as_fp64 = NULL;
    tensor->stored = true;
    return store_check_name(name, error) && apply(store, name, tensor, error);
}

bool store_remove(Store *store, const char *name, Error *error) {
    return apply(store, name, NULL, error);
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

bool store_save_document(Store *store, const char *name, Body text, Error *error) {
    (void)store, (void)text;
    return store_check_name(name, error);
}

bool store_remove_document(Store *store, const char *name, Error *error) {
    (void)store;
    return store_check_name(name, error);
}
