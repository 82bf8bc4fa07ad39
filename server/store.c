// A sorted array under a mutex: lookups are many and changes few.
#include "server/store.h"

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
    pthread_mutex_t mutex;
    Entry *entries;
    size_t count, capacity, bytes;
};

Store *store_create(Error *error) {
    Store *store = malloc(sizeof *store);
    if (store)
        *store = (Store){.mutex = PTHREAD_MUTEX_INITIALIZER};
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

bool store_put(Store *store, const char *name, Tensor *tensor, Error *error) {
    if (!store_check_name(name, error))
        return false;
    // Once stored, bare numbers are the fp32 values that a GET shows.
    tensor_release(tensor->as_fp64);
    tensor->as_fp64 = NULL;
    tensor->stored = true;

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

bool store_remove(Store *store, const char *name) {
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
    return found;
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
