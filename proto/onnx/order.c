// Joins the nodes of a body by their names, and sorts them so that each follows what it reads.
#include <stdlib.h>
#include <string.h>

#include "proto/onnx/reader.h"

typedef struct {
    const char *name;
    size_t slot;
} Definition;

typedef struct {
    OnnxReader *reader;
    OnnxBody *body;
    Definition *definitions; // sorted by name, once they are all there
    size_t count;
    const OnnxNode **makers; // for each slot; NULL for an input or an initializer
} Directory;

static int compare_definitions(const void *a, const void *b) {
    return strcmp(((const Definition *)a)->name, ((const Definition *)b)->name);
}

static size_t define(Directory *directory, const char *name, const OnnxNode *maker) {
    size_t slot = ++directory->count;
    directory->definitions[slot - 1] = (Definition){name, slot};
    directory->makers[slot] = maker;
    return slot;
}

static void define_all(Directory *directory, OnnxNames *names, const OnnxNode *maker) {
    names->slots = onnx_alloc(directory->reader, names->count, sizeof *names->slots);
    for (size_t i = 0; i < names->count; i++)
        if (*names->names[i])
            names->slots[i] = define(directory, names->names[i], maker);
}

static Directory list_definitions(OnnxReader *reader, OnnxBody *body) {
    size_t most = body->initializer_count + body->inputs.count;
    for (size_t i = 0; i < body->node_count; i++)
        most += body->nodes[i].outputs.count;
    Directory directory = {reader, body, onnx_alloc(reader, most, sizeof(Definition)),
                           .makers = onnx_alloc(reader, most + 1, sizeof(OnnxNode *))};
    for (size_t i = 0; i < body->initializer_count; i++)
        define(&directory, body->initializers[i].name, NULL);
    define_all(&directory, &body->inputs, NULL);
    for (size_t i = 0; i < body->node_count; i++)
        define_all(&directory, &body->nodes[i].outputs, &body->nodes[i]);

    Definition *sorted = directory.definitions;
    qsort(sorted, directory.count, sizeof *sorted, compare_definitions);
    for (size_t i = 1; i < directory.count; i++)
        if (compare_definitions(&sorted[i - 1], &sorted[i]) == 0)
            onnx_refuse(reader, "two values of the graph have the name \"%.120s\"", sorted[i].name);
    return directory;
}

static void look_up(const Directory *directory, OnnxNames *names, const char *user) {
    names->slots = onnx_alloc(directory->reader, names->count, sizeof *names->slots);
    for (size_t i = 0; i < names->count; i++) {
        Definition key = {.name = names->names[i]};
        if (!*key.name)
            continue;
        const Definition *found = bsearch(&key, directory->definitions, directory->count,
                                          sizeof key, compare_definitions);
        if (!found)
            onnx_refuse(directory->reader,
                        "%s reads \"%.120s\", which is no input, initializer or node's output",
                        user, key.name);
        names->slots[i] = found->slot;
    }
}

typedef struct Visit {
    enum { UNSEEN, WAITING, PLACED } state;
    size_t next_input;
    struct Visit *reader; // the node that waits for this one
} Visit;

// Depth first, with the stack in the visits: a chain may be as long as the graph.
static void sort_nodes(const Directory *directory) {
    OnnxBody *body = directory->body;
    Visit *visits = onnx_alloc(directory->reader, body->node_count, sizeof *visits);
    OnnxNode *sorted = onnx_alloc(directory->reader, body->node_count, sizeof *sorted);
    size_t placed = 0;
    for (size_t first = 0; first < body->node_count; first++) {
        for (Visit *visit = &visits[first]; visit && visit->state != PLACED;) {
            const OnnxNode *node = &body->nodes[visit - visits];
            visit->state = WAITING;
            if (visit->next_input == node->inputs.count) {
                sorted[placed++] = *node;
                visit->state = PLACED;
                visit = visit->reader;
                continue;
            }
            size_t input = visit->next_input++;
            const OnnxNode *maker = directory->makers[node->inputs.slots[input]];
            Visit *earlier = maker ? &visits[maker - body->nodes] : NULL;
            if (earlier && earlier->state == WAITING)
                onnx_refuse(directory->reader,
                            "the graph has a cycle: %s reads \"%.60s\", which depends on it",
                            node->label, node->inputs.names[input]);
            if (earlier && earlier->state == UNSEEN) {
                earlier->reader = visit;
                visit = earlier;
            }
        }
    }
    body->nodes = sorted;
}

static void refuse_repeated_outputs(OnnxReader *reader, const OnnxBody *body) {
    bool *given = onnx_alloc(reader, body->slot_count, sizeof *given);
    for (size_t i = 0; i < body->outputs.count; i++) {
        size_t slot = body->outputs.slots[i];
        if (!slot || given[slot])
            onnx_refuse(reader, "the list of outputs has \"%.120s\", which is empty or repeated",
                        body->outputs.names[i]);
        given[slot] = true;
    }
}

void onnx_order_nodes(OnnxReader *reader, OnnxBody *body) {
    Directory directory = list_definitions(reader, body);
    body->slot_count = directory.count + 1;
    for (size_t i = 0; i < body->node_count; i++)
        look_up(&directory, &body->nodes[i].inputs, body->nodes[i].label);
    look_up(&directory, &body->outputs, "the list of outputs");
    refuse_repeated_outputs(reader, body);
    sort_nodes(&directory);
}
