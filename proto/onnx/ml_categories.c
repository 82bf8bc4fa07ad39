// The encoders, which look each value up in a list.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/tensor/number.h"
#include "proto/onnx/ml.h"

// A key as a number that sorts, and its place in its list. Only one of the two numbers is used.
typedef struct {
    double real;
    int64_t whole, place;
} Key;

static int compare_keys(const void *left, const void *right) {
    const Key *a = left, *b = right;
    if (a->real != b->real)
        return a->real < b->real ? -1 : 1;
    if (a->whole != b->whole)
        return a->whole < b->whole ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

// The last place in `sorted` of a key that is at most the value, or else 0: a binary search that
// takes the same steps for all values.
static Value *search(Graph *graph, Value *sorted, Value *values) {
    Value *low = graph_scalar(graph, DTYPE_INT64, 0);
    for (Dim left = sorted->dims.at[0]; left > 1; left -= left / 2) {
        Dim half = left / 2;
        Value *middle = graph_binary_scalar(graph, OP_ADD, low, (double)half);
        Value *passed = graph_binary(graph, OP_LE, graph_gather(graph, sorted, middle, 0), values);
        low = graph_select(graph, passed, middle, low);
    }
    return low;
}

// The last place of each value among the keys, or the number of keys. NaN matches NaN.
static Value *places_among(const Lowering *node, const Numbers *keys, Value *values) {
    Graph *graph = node->graph;
    bool is_real = dtype_is_float(keys->dtype);
    if (is_real != dtype_is_float(values->dtype))
        refuse(node, "its input is %s, but %s is %s", dtype_name(values->dtype), keys->name,
               dtype_name(keys->dtype));
    Key *list = lowering_alloc(node, keys->count, sizeof *list);
    size_t count = 0, nan_place = keys->count;
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t code = code_load(keys->dtype, keys->data, i);
        if (!is_real)
            list[count++] = (Key){0, code_to_integer(keys->dtype, code), (int64_t)i};
        else if (isnan(ml_number(keys, i)))
            nan_place = i;
        else
            list[count++] = (Key){ml_number(keys, i), 0, (int64_t)i};
    }
    qsort(list, count, sizeof *list, compare_keys);

    DType lane = is_real ? DTYPE_FP64 : DTYPE_INT64;
    values = graph_cast(graph, values, lane);
    Value *result = graph_scalar(graph, DTYPE_INT64, (double)keys->count);
    if (count) {
        Value *sorted = graph_new_constant(graph, lane, &(Shape){1, {count}});
        Value *places = graph_new_constant(graph, DTYPE_INT64, &(Shape){1, {count}});
        for (size_t i = 0; i < count; i++) {
            memcpy((int64_t *)sorted->constant->data + i,
                   is_real ? (void *)&list[i].real : &list[i].whole, sizeof(int64_t));
            ((int64_t *)places->constant->data)[i] = list[i].place;
        }
        Value *nearest = search(graph, sorted, values);
        Value *found = graph_binary(graph, OP_EQ, graph_gather(graph, sorted, nearest, 0), values);
        result = graph_select(graph, found, graph_gather(graph, places, nearest, 0), result);
    }
    if (nan_place < keys->count)
        result = graph_select(graph, graph_binary(graph, OP_NE, values, values),
                              graph_scalar(graph, DTYPE_INT64, (double)nan_place), result);
    return result;
}

static Numbers any_list(const Lowering *node, const char *integers, const char *floats,
                        const char *tensor) {
    return ml_either(node, ml_either(node, ml_integers(node, integers), ml_floats(node, floats)),
                     ml_tensor(node, tensor));
}

static Value *default_value(const Lowering *node, DType dtype) {
    Numbers given = ml_tensor(node, "default_tensor");
    double real = float_attribute(node, "default_float", -0.0);
    int64_t whole = integer_attribute(node, "default_int64", -1);
    if (!given.count)
        given = dtype_is_float(dtype) ? (Numbers){"", DTYPE_FP64, &real, 1}
                                      : (Numbers){"", DTYPE_INT64, &whole, 1};
    return ml_vector(node, ml_counted(node, given, 1, "node"), dtype);
}

static Labels strings_and_default(const Lowering *node, Labels strings) {
    const char **texts = graph_alloc(node->graph, strings.count + 1, sizeof *texts);
    const char *otherwise = string_attribute(node, "default_string", "_Unused");
    memcpy(texts, strings.texts, strings.count * sizeof *texts);
    texts[strings.count] = graph_text(node->graph, otherwise, strlen(otherwise));
    return (Labels){texts, strings.count + 1};
}

void lower_label_encoder(Lowering *node) {
    Numbers keys = any_list(node, "keys_int64s", "keys_floats", "keys_tensor");
    if (!keys.count)
        refuse(node, "it needs keys that are numbers; strings are not supported");
    Value *places = places_among(node, &keys, node->inputs[0]);
    Labels strings = strings_attribute(node, "values_strings");
    Numbers values = any_list(node, "values_int64s", "values_floats", "values_tensor");
    ml_counted(node, keys, strings.count ? strings.count : values.count, "value");
    if (strings.count) {
        node->labels = strings_and_default(node, strings);
        node->outputs[0] = places;
        return;
    }
    Value *parts[] = {ml_vector(node, values, values.dtype), default_value(node, values.dtype)};
    node->outputs[0] = graph_gather(node->graph, graph_concat(node->graph, parts, 2, 0), places, 0);
}

// The same values, by way of their places. That of an unknown one is out of range, so the job
// fails.
static Value *require_known(const Lowering *node, const Numbers *categories, Value *values) {
    Graph *graph = node->graph;
    values = graph_gather(graph, ml_vector(node, *categories, DTYPE_INT64),
                          places_among(node, categories, values), 0);
    Node *gather = values->root->node;
    if (gather) {
        char label[MESSAGE_SIZE];
        snprintf(label, sizeof label, "%s, given a category that it does not know",
                 gather->origin->label);
        Origin *origin = graph_alloc(graph, 1, sizeof *origin);
        origin->label = graph_text(graph, label, strlen(label));
        gather->origin = origin;
    }
    return values;
}

void lower_one_hot_encoder(Lowering *node) {
    Graph *graph = node->graph;
    Numbers categories = ml_integers(node, "cats_int64s");
    if (!categories.count)
        refuse(node, "it needs cats_int64s; strings are not supported");
    require_rank(node, 0, 0, MAX_RANK - 1);
    Value *list = ml_vector(node, categories, DTYPE_INT64);
    Value *values = graph_cast(graph, node->inputs[0], DTYPE_INT64);
    if (!flag_attribute(node, "zeros", true))
        values = require_known(node, &categories, values);
    Dims dims = values->dims;
    dims.at[dims.rank++] = 1;
    Value *matches = graph_binary(graph, OP_EQ, graph_reshape(graph, values, &dims), list);
    node->outputs[0] = graph_cast(graph, matches, DTYPE_FP32);
}
