// Gives a lowering the attributes of its node, whose types have been checked against its row.
#include <inttypes.h>
#include <string.h>

#include "proto/onnx/file.h"
#include "proto/onnx/lowering.h"

static const OnnxAttribute *find_in(const OnnxAttributes *attributes, const char *name) {
    for (size_t i = 0; i < attributes->count; i++)
        if (strcmp(attributes->at[i].name, name) == 0)
            return &attributes->at[i];
    return NULL;
}

const OnnxAttribute *onnx_find_attribute(const OnnxNode *node, const OnnxScope *scope,
                                         const char *name) {
    const OnnxAttribute *own = find_in(&node->attributes, name);
    if (!own || !*own->reference)
        return own;
    if (!scope->caller)
        return NULL;
    const OnnxAttribute *found = onnx_find_attribute(scope->caller, scope->outer, own->reference);
    found = found ? found : find_in(&scope->caller->function->defaults, own->reference);
    return found && !*found->reference ? found : NULL;
}

static const OnnxAttribute *find(const Lowering *node, const char *name) {
    return onnx_find_attribute(node->node, node->scope, name);
}

bool has_attribute(const Lowering *node, const char *name) {
    return find(node, name);
}

int64_t integer_attribute(const Lowering *node, const char *name, int64_t otherwise) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? attribute->integers[0] : otherwise;
}

int64_t bounded_attribute(const Lowering *node, const char *name, int64_t otherwise, int64_t least,
                          int64_t most) {
    int64_t value = integer_attribute(node, name, otherwise);
    if (value < least || value > most)
        refuse(node, "attribute \"%s\" is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
               name, value, least, most);
    return value;
}

bool flag_attribute(const Lowering *node, const char *name, bool otherwise) {
    return bounded_attribute(node, name, otherwise, 0, 1);
}

double float_attribute(const Lowering *node, const char *name, double otherwise) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? attribute->floats[0] : otherwise;
}

const char *string_attribute(const Lowering *node, const char *name, const char *otherwise) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? attribute->strings[0] : otherwise;
}

int word_index(const char *words, const char *word) {
    for (int index = 0; *words; index++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

static int checked_choice(const Lowering *node, const char *name, const char *choice,
                          const char *choices) {
    int index = word_index(choices, choice);
    if (index < 0)
        refuse(node, "attribute \"%s\" has \"%.40s\", but takes one of: %s", name, choice, choices);
    return index;
}

int choice_attribute(const Lowering *node, const char *name, const char *choices) {
    const char *choice = string_attribute(node, name, NULL);
    return choice ? checked_choice(node, name, choice, choices) : 0;
}

Integers choices_attribute(const Lowering *node, const char *name, const char *choices) {
    const OnnxAttribute *attribute = find(node, name);
    size_t count = attribute ? attribute->count : 0;
    int64_t *indices = lowering_alloc(node, count, sizeof *indices);
    for (size_t i = 0; i < count; i++)
        indices[i] = checked_choice(node, name, attribute->strings[i], choices);
    return (Integers){indices, count};
}

Integers integers_attribute(const Lowering *node, const char *name) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? (Integers){attribute->integers, attribute->count} : (Integers){0};
}

Floats floats_attribute(const Lowering *node, const char *name) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? (Floats){attribute->floats, attribute->count} : (Floats){0};
}

Labels labels_in_graph(Graph *graph, Labels labels) {
    if (!labels.texts)
        return labels;
    const char **texts = graph_alloc(graph, labels.count + 1, sizeof *texts);
    for (size_t i = 0; i < labels.count; i++)
        texts[i] = graph_text(graph, labels.texts[i], strlen(labels.texts[i]));
    return (Labels){texts, labels.count};
}

Labels strings_attribute(const Lowering *node, const char *name) {
    const OnnxAttribute *attribute = find(node, name);
    return attribute ? labels_in_graph(node->graph, (Labels){attribute->strings, attribute->count})
                     : (Labels){0};
}

Tensor *tensor_attribute(const Lowering *node, const char *name, Labels *labels) {
    const OnnxAttribute *attribute = find(node, name);
    if (!attribute)
        return NULL;
    if (labels)
        *labels = labels_in_graph(node->graph, attribute->tensor->strings);
    else if (attribute->tensor->strings.texts)
        refuse(node, "attribute \"%s\" holds strings, which gemmd takes only as labels", name);
    return attribute->tensor->tensor;
}

DType dtype_attribute(const Lowering *node, const char *name, DType otherwise) {
    int64_t number = integer_attribute(node, name, 0);
    DType dtype = number ? onnx_dtype(number) : otherwise;
    if (!dtype && (number || has_attribute(node, name)))
        refuse(node, "attribute \"%s\" is the type %s, which gemmd does not take", name,
               onnx_dtype_name(number));
    return dtype;
}

bool wants_output(const Lowering *node, size_t index) {
    return index < node->output_count && node->node->outputs.slots[index];
}
