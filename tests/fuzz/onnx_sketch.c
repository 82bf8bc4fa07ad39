// Turns the words of a sketch into protobuf fields, by their numbers in onnx.proto.
#include "tests/fuzz/onnx_sketch.h"

#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/tensor/number.h"
#include "proto/onnx/file.h"

enum { MOST_VALUES = 4096 };

static void put_varint(Buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_append(out, &(uint8_t){value | 0x80}, 1);
    buffer_append(out, &(uint8_t){value}, 1);
}

static void put_integer(Buffer *out, unsigned number, int64_t value) {
    put_varint(out, number << 3);
    put_varint(out, value);
}

static void put_bytes(Buffer *out, unsigned number, const void *bytes, size_t size) {
    put_varint(out, number << 3 | 2);
    put_varint(out, size);
    buffer_append(out, bytes, size);
}

static void put_text(Buffer *out, unsigned number, const char *text) {
    put_bytes(out, number, text, strlen(text));
}

// Clears the message.
static void put_message(Buffer *out, unsigned number, Buffer *message) {
    put_bytes(out, number, message->bytes, message->size);
    buffer_clear(message);
}

// Takes the text up to a separator. `text` becomes NULL once it is used up.
static char *take(char **text, const char *separators) {
    static char nothing[1];
    return *text ? strsep(text, separators) : nothing;
}

static int64_t take_integer(char **list) {
    return strtoll(take(list, ","), NULL, 10);
}

static void put_texts(Buffer *out, unsigned number, char *list) {
    for (list = *list ? list : NULL; list;)
        put_text(out, number, take(&list, ","));
}

static void put_port(Buffer *graph, unsigned number, char *word) {
    Buffer port = {0}, type = {0}, tensor = {0}, shape = {0};
    put_text(&port, 1, take(&word, ":"));
    put_integer(&tensor, 1, take_integer(&word));
    for (Buffer size = {0}; word; put_message(&shape, 1, &size))
        if (*word >= 'a')
            put_text(&size, 2, take(&word, ","));
        else
            put_integer(&size, 1, take_integer(&word));
    put_message(&tensor, 2, &shape);
    put_message(&type, 1, &tensor);
    put_message(&port, 2, &type);
    put_message(graph, number, &port);
}

static void put_values(Buffer *tensor, DType dtype, size_t count, char *values) {
    static uint64_t data[MOST_VALUES];
    size_t given = 0;
    for (size_t i = 0; i < count; i++) {
        given += values != NULL;
        uint64_t code = !values ? code_load(dtype, data, i - given)
                        : dtype_is_float(dtype)
                            ? code_from_double(dtype, strtod(take(&values, ","), NULL))
                            : code_convert(dtype, DTYPE_INT64, take_integer(&values));
        code_store(dtype, data, i, code);
    }
    put_bytes(tensor, 9, data, dtype_bytes(dtype, count));
}

static void put_tensor(Buffer *out, unsigned number, char *word) {
    Buffer tensor = {0}, entry = {0};
    bool is_external = strchr(word, '&');
    char *head = take(&word, "=&");
    put_text(&tensor, 8, take(&head, ":"));
    int64_t type = take_integer(&head);
    put_integer(&tensor, 2, type);
    size_t count = 1;
    while (head) {
        int64_t size = take_integer(&head);
        put_integer(&tensor, 1, size);
        count = size_mul(count, size);
    }
    for (int i = 0; is_external && i < 3; i++, put_message(&tensor, 13, &entry)) {
        put_text(&entry, 1, (const char *[]){"offset", "length", "location"}[i]);
        put_text(&entry, 2, word || i < 2 ? take(&word, ",") : "data");
    }
    if (is_external)
        put_integer(&tensor, 14, 1);
    else if (word && type == ONNX_STRING)
        put_texts(&tensor, 6, word);
    else if (word && onnx_dtype(type) && count <= MOST_VALUES)
        put_values(&tensor, onnx_dtype(type), count, word);
    put_message(out, number, &tensor);
}

static void put_attribute(Buffer *node, char *word) {
    static const char TYPES[] = "?fist?FISr";
    Buffer attribute = {0};
    put_text(&attribute, 1, take(&word, "="));
    const char *type = word && *word ? strchr(TYPES, *word++) : NULL;
    put_integer(&attribute, 20, type ? type - TYPES : 0);
    switch (type ? *type : '?') {
    case 'r': put_text(&attribute, 21, word); break;
    case 's': put_text(&attribute, 4, word); break;
    case 'S': put_texts(&attribute, 9, word); break;
    case 't': put_tensor(&attribute, 5, word); break;
    case 'i':
    case 'I':
        while (word)
            put_integer(&attribute, *type == 'i' ? 3 : 8, take_integer(&word));
        break;
    case 'f':
    case 'F':
        while (word)
            put_bytes(&attribute, *type == 'f' ? 2 : 7, &(float){strtof(take(&word, ","), NULL)},
                      sizeof(float));
    }
    put_message(node, 5, &attribute);
}

static void start_node(Buffer *node, char *word) {
    put_texts(node, 2, take(&word, "="));
    char *name = take(&word, ":");
    if (strchr(name, '/'))
        put_text(node, 7, strcmp(take(&name, "/"), "ml") == 0 ? "ai.onnx.ml" : "com.microsoft");
    put_text(node, 4, name);
    put_texts(node, 1, take(&word, ""));
}

static void put_opset(Buffer *file, const char *domain, int64_t version) {
    Buffer opset = {0};
    put_text(&opset, 1, domain);
    put_integer(&opset, 2, version);
    put_message(file, 8, &opset);
}

void onnx_sketch(Buffer *file, const char *sketch, size_t size) {
    char *copy = strndup(sketch, size), *words = copy;
    Buffer graph = {0}, function = {0}, node = {0};
    put_integer(file, 1, 10);
    put_opset(file, "", strtoll(take(&words, " "), NULL, 10));
    put_opset(file, "ai.onnx.ml", 5);
    put_opset(file, "com.microsoft", 1);
    while (words || node.size) {
        char *word = take(&words, " ");
        if (*word != '.' && node.size)
            put_message(function.size ? &function : &graph, function.size ? 7 : 1, &node);
        if (*word == '.') {
            put_attribute(&node, word + 1);
        } else if (*word == '{') {
            put_text(&function, 1, take(&word, ":") + 1);
            put_texts(&function, 4, take(&word, ">"));
            put_texts(&function, 5, take(&word, ""));
        } else if (*word == '}') {
            put_message(file, 25, &function);
        } else if (*word == '>') {
            put_port(&graph, 12, word + 1);
        } else if (word[strcspn(word, "=:")] == '=') {
            start_node(&node, word);
        } else if (strpbrk(word, "=&")) {
            put_tensor(&graph, 5, word);
        } else if (*word) {
            put_port(&graph, 11, word);
        }
    }
    put_message(file, 7, &graph);
    buffer_clear(&function);
    free(copy);
}
