// Keeps what a reading made and found in two short lists, whose keys point into the document.
#include "proto/v1/bindings.h"

#include <stdlib.h>

typedef struct {
    const void *key;
    Tensor *tensor; // held, so that no other tensor can take its address
} Binding;

struct Bindings {
    Buffer made;  // by JSON value
    Buffer found; // by the text of a "ref"
    const Bindings *earlier;
    const Catalog *catalog;
};

static const Binding *first(const Buffer *list) {
    return (const Binding *)list->bytes;
}

static size_t length(const Buffer *list) {
    return list->size / sizeof(Binding);
}

static void add(Buffer *list, const void *key, Tensor *tensor) {
    buffer_append(list, &(Binding){key, tensor}, sizeof(Binding));
    if (!list->failed)
        tensor_retain(tensor);
}

static Tensor *look_up(const Buffer *list, const void *key) {
    for (size_t i = 0; i < length(list); i++)
        if (first(list)[i].key == key)
            return first(list)[i].tensor;
    return NULL;
}

static void clear(Buffer *list) {
    for (size_t i = 0; i < length(list); i++)
        tensor_release(first(list)[i].tensor);
    buffer_clear(list);
}

Bindings *bindings_open(const Bindings *earlier, const Catalog *catalog, Error *error) {
    Bindings *bindings = malloc(sizeof *bindings);
    if (bindings)
        *bindings = (Bindings){.earlier = earlier, .catalog = catalog};
    else
        error_set_out_of_memory(error);
    return bindings;
}

static Tensor *find_and_note(void *context, const char *name) {
    Bindings *bindings = context;
    Tensor *tensor = bindings->catalog->find_tensor(bindings->catalog->context, name);
    if (tensor)
        add(&bindings->found, name, tensor);
    return tensor;
}

Catalog bindings_catalog(Bindings *bindings) {
    return (Catalog){.find_tensor = find_and_note, .context = bindings};
}

// A tensor may refer to others for its data, and for whatever else is a tensor in it.
static bool is_unchanged(Bindings *bindings, json_t *value) {
    const char *name = json_string_value(json_object_get(value, "ref"));
    Tensor *now = name ? find_and_note(bindings, name) : NULL;
    bool same = !name || now == look_up(&bindings->earlier->found, name);
    tensor_release(now);
    for (void *pair = json_object_iter(value); pair && same;
         pair = json_object_iter_next(value, pair))
        same = is_unchanged(bindings, json_object_iter_value(pair));
    return same;
}

Tensor *bindings_recall(const Field *field) {
    Bindings *bindings = field->reader->bindings;
    if (!bindings->earlier || !is_unchanged(bindings, field->value))
        return NULL;
    return tensor_retain(look_up(&bindings->earlier->made, field->value));
}

void bindings_note(const Field *field, Tensor *tensor) {
    add(&field->reader->bindings->made, field->value, tensor);
}

// One that is marked already may be in use on other threads.
static void mark_stored(Tensor *tensor) {
    if (tensor && !tensor->stored) {
        tensor->stored = true;
        mark_stored(tensor->as_fp64);
    }
}

bool bindings_close(Bindings *bindings, Error *error) {
    bindings->earlier = NULL;
    bindings->catalog = NULL;
    for (size_t i = 0; i < length(&bindings->made); i++)
        mark_stored(first(&bindings->made)[i].tensor);
    return (!bindings->made.failed && !bindings->found.failed) || fail_out_of_memory(error);
}

bool bindings_hold(const Bindings *bindings, const Catalog *catalog) {
    bool same = true;
    for (size_t i = 0; i < length(&bindings->found) && same; i++) {
        const Binding *binding = &first(&bindings->found)[i];
        Tensor *now = catalog->find_tensor(catalog->context, binding->key);
        same = now == binding->tensor;
        tensor_release(now);
    }
    return same;
}

size_t bindings_bytes(const Bindings *bindings) {
    size_t bytes = 0;
    for (size_t i = 0; i < length(&bindings->made); i++)
        bytes += tensor_whole_bytes(first(&bindings->made)[i].tensor);
    return bytes;
}

void bindings_destroy(Bindings *bindings) {
    if (!bindings)
        return;
    clear(&bindings->made);
    clear(&bindings->found);
    free(bindings);
}
