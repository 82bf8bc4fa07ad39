// Reads the messages of onnx.proto that make up a model: graph, functions, nodes and ports.
//
// Only what affects a result is read. Subgraphs are not, so no file makes this recurse.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/onnx/reader.h"

// The numbers of the fields.
enum { MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_TRAINING = 20, MODEL_FUNCTIONS = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODES = 1, GRAPH_INITIALIZERS = 5, GRAPH_INPUTS = 11, GRAPH_OUTPUTS = 12 };
enum { GRAPH_SPARSE_INITIALIZERS = 15 };
enum { FUNCTION_NAME = 1, FUNCTION_INPUTS = 4, FUNCTION_OUTPUTS = 5, FUNCTION_NODES = 7 };
enum { FUNCTION_OPSETS = 9, FUNCTION_DOMAIN = 10, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };
enum { NODE_INPUTS = 1, NODE_OUTPUTS, NODE_NAME, NODE_OPERATOR, NODE_ATTRIBUTES };
enum { NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT, ATTRIBUTE_INTEGER, ATTRIBUTE_STRING, ATTRIBUTE_TENSOR };
enum { ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTEGERS, ATTRIBUTE_STRINGS };
enum { ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE };
enum { PORT_NAME = 1, PORT_TYPE };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP, TYPE_SPARSE = 8, TYPE_OPTIONAL };
enum { TYPE_ELEMENT = 1, TYPE_SHAPE };
enum { SHAPE_SIZES = 1, SIZE_VALUE = 1, SIZE_NAME };

static const char *read_domain(OnnxReader *reader, Wire message, uint32_t number) {
    const char *domain = onnx_text(reader, message, number);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void read_opsets(OnnxReader *reader, Wire message, uint32_t number, OnnxBody *body) {
    for (WireField field; wire_find(&message, number, &field);) {
        Wire opset = wire_message(&field, "OperatorSetIdProto");
        Domain domain = onnx_domain_named(read_domain(reader, opset, OPSET_DOMAIN));
        if (domain != DOMAIN_COUNT)
            body->opsets[domain] = onnx_integer(opset, OPSET_VERSION);
    }
}

// As int64_t or as float. A single one that is absent is 0.
static void *read_numbers(OnnxReader *reader, WireNumbers numbers, bool single, size_t *count) {
    size_t size = numbers.type == WIRE_FIXED32 ? sizeof(float) : sizeof(int64_t);
    *count = single ? 1 : wire_count_numbers(numbers);
    char *values = onnx_alloc(reader, *count, size), *next = values;
    for (uint64_t value; wire_next_number(&numbers, &value); next += single ? 0 : size)
        memcpy(next, &value, size);
    return values;
}

static OnnxAttribute read_attribute(OnnxReader *reader, Wire message, const char *owner) {
    static const char TYPES[] = "?fist?FIS";
    uint64_t type = onnx_integer(message, ATTRIBUTE_TYPE);
    OnnxAttribute attribute = {.name = onnx_text(reader, message, ATTRIBUTE_NAME),
                               .type = type < strlen(TYPES) ? TYPES[type] : '?',
                               .reference = onnx_text(reader, message, ATTRIBUTE_REFERENCE),
                               .count = 1};
    if (*attribute.reference)
        return attribute;
    bool single = strchr("fis", attribute.type);
    WireNumbers floats = {message, single ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS,
                          .type = WIRE_FIXED32};
    WireNumbers integers = {message, single ? ATTRIBUTE_INTEGER : ATTRIBUTE_INTEGERS,
                            .type = WIRE_VARINT};
    if (strchr("fF", attribute.type)) {
        attribute.floats = read_numbers(reader, floats, single, &attribute.count);
    } else if (strchr("iI", attribute.type)) {
        attribute.integers = read_numbers(reader, integers, single, &attribute.count);
    } else if (attribute.type == 'S') {
        attribute.strings = onnx_texts(reader, message, ATTRIBUTE_STRINGS, &attribute.count);
    } else if (attribute.type == 's') {
        const char **string = onnx_alloc(reader, 1, sizeof *string);
        *string = onnx_text(reader, message, ATTRIBUTE_STRING);
        attribute.strings = string;
    } else if (attribute.type == 't') {
        OnnxTensor *tensor = onnx_alloc(reader, 1, sizeof *tensor);
        Wire content = onnx_message(reader, message, ATTRIBUTE_TENSOR, "TensorProto");
        *tensor = onnx_read_tensor(reader, content, owner);
        attribute.tensor = tensor;
    }
    return attribute;
}

static OnnxAttributes read_attributes(OnnxReader *reader, Wire message, uint32_t number,
                                      const char *owner) {
    size_t count = onnx_count(reader, message, number, MAX_ATTRIBUTES, "attributes");
    OnnxAttributes attributes = {.at = onnx_alloc(reader, count, sizeof *attributes.at)};
    for (WireField field; wire_find(&message, number, &field);) {
        OnnxAttribute next = read_attribute(reader, wire_message(&field, "AttributeProto"), owner);
        for (size_t i = 0; i < attributes.count; i++)
            if (strcmp(attributes.at[i].name, next.name) == 0)
                onnx_refuse(reader, "%s: attribute \"%.60s\" is given twice", owner, next.name);
        attributes.at[attributes.count++] = next;
    }
    return attributes;
}

static OnnxNames read_names(OnnxReader *reader, Wire message, uint32_t number) {
    OnnxNames names = {.count = onnx_count(reader, message, number, MANY, "inputs or outputs")};
    names.names = onnx_texts(reader, message, number, &names.count);
    return names;
}

static OnnxNode read_node(OnnxReader *reader, Wire message, size_t index) {
    OnnxNode node = {.callee = {read_domain(reader, message, NODE_DOMAIN),
                                onnx_text(reader, message, NODE_OPERATOR),
                                onnx_text(reader, message, NODE_OVERLOAD)},
                     .inputs = read_names(reader, message, NODE_INPUTS),
                     .outputs = read_names(reader, message, NODE_OUTPUTS)};
    const char *name = onnx_text(reader, message, NODE_NAME);
    char label[MESSAGE_SIZE / 2];
    if (*name)
        snprintf(label, sizeof label, "node \"%.120s\" (%.60s)", name, node.callee.name);
    else
        snprintf(label, sizeof label, "node %zu (%.60s)", index, node.callee.name);
    node.label = onnx_copy_text(reader, (WireBytes){label, strlen(label)});
    node.attributes = read_attributes(reader, message, NODE_ATTRIBUTES, node.label);
    return node;
}

static void read_nodes(OnnxReader *reader, Wire message, uint32_t number, OnnxBody *body) {
    size_t count = onnx_count(reader, message, number, MAX_FILE_NODES, "nodes");
    body->nodes = onnx_alloc(reader, count, sizeof *body->nodes);
    for (WireField field; wire_find(&message, number, &field); body->node_count++)
        body->nodes[body->node_count] =
            read_node(reader, wire_message(&field, "NodeProto"), body->node_count);
}

static OnnxBody read_function(OnnxReader *reader, Wire message) {
    OnnxBody function = {.callee = {read_domain(reader, message, FUNCTION_DOMAIN),
                                    onnx_text(reader, message, FUNCTION_NAME),
                                    onnx_text(reader, message, FUNCTION_OVERLOAD)},
                         .inputs = read_names(reader, message, FUNCTION_INPUTS),
                         .outputs = read_names(reader, message, FUNCTION_OUTPUTS)};
    function.defaults = read_attributes(reader, message, FUNCTION_DEFAULTS, function.callee.name);
    memcpy(function.opsets, reader->file->graph.opsets, sizeof function.opsets);
    read_opsets(reader, message, FUNCTION_OPSETS, &function);
    read_nodes(reader, message, FUNCTION_NODES, &function);
    return function;
}

static void read_shape(OnnxReader *reader, Wire shape, OnnxPort *port) {
    if (wire_count(shape, SHAPE_SIZES) > MAX_RANK)
        onnx_refuse(reader, "\"%.120s\" has more than %d axes", port->name, MAX_RANK);
    port->rank = 0;
    for (WireField field; wire_find(&shape, SHAPE_SIZES, &field); port->rank++) {
        Wire size = wire_message(&field, "Dimension");
        int64_t value = wire_count(size, SIZE_VALUE) ? onnx_integer(size, SIZE_VALUE) : ONNX_OPEN;
        port->sizes[port->rank] = value < 0 ? ONNX_OPEN : value;
        // Exporters write these for sizes that have nothing to do with each other.
        const char *name = onnx_text(reader, size, SIZE_NAME);
        if (value < 0 && *name && strcmp(name, "?") != 0 && strcmp(name, "None") != 0)
            port->size_names[port->rank] = name;
    }
}

// What a port is, if it is nothing that gemmd can take or give. An output may be a ZipMap's.
static const char *foreign_kind(OnnxReader *reader, Wire type, bool is_output) {
    if (wire_count(type, TYPE_SEQUENCE)) {
        Wire sequence = onnx_message(reader, type, TYPE_SEQUENCE, "Sequence");
        Wire element = onnx_message(reader, sequence, TYPE_ELEMENT, "TypeProto");
        return is_output && wire_count(element, TYPE_MAP) ? NULL : "a sequence";
    }
    return wire_count(type, TYPE_MAP)                   ? "a map"
           : wire_count(type, TYPE_SPARSE)              ? "a sparse tensor"
           : wire_count(type, TYPE_OPTIONAL)            ? "an optional value"
           : wire_count(type, TYPE_TENSOR) || is_output ? NULL
                                                        : "a value of no known type";
}

static OnnxPort read_port(OnnxReader *reader, Wire message, bool is_output) {
    OnnxPort port = {.name = onnx_text(reader, message, PORT_NAME), .rank = ONNX_OPEN};
    Wire type = onnx_message(reader, message, PORT_TYPE, "TypeProto");
    Wire tensor = onnx_message(reader, type, TYPE_TENSOR, "Tensor");
    if (wire_count(tensor, TYPE_SHAPE))
        read_shape(reader, onnx_message(reader, tensor, TYPE_SHAPE, "TensorShapeProto"), &port);
    int64_t element = onnx_integer(tensor, TYPE_ELEMENT);
    port.dtype = is_output && element == ONNX_STRING ? DTYPE_INT64 : onnx_dtype(element);

    const char *role = is_output ? "output" : "input";
    const char *kind = foreign_kind(reader, type, is_output);
    if (!*port.name)
        onnx_refuse(reader, "an %s of the graph has no name", role);
    if (kind)
        error_set(&reader->port_error, ERROR_INVALID_DATA, NULL,
                  "%s \"%.120s\" is %s; gemmd takes dense tensors only", role, port.name, kind);
    else if (!port.dtype && (element || !is_output))
        error_set(&reader->port_error, ERROR_INVALID_DATA, NULL,
                  "%s \"%.120s\" has the type %s, which gemmd does not take", role, port.name,
                  onnx_dtype_name(element));
    return port;
}

static int compare_initializers(const void *a, const void *b) {
    return strcmp(((const OnnxTensor *)a)->name, ((const OnnxTensor *)b)->name);
}

static OnnxPort *read_ports(OnnxReader *reader, Wire graph, bool are_outputs, OnnxNames *names) {
    const OnnxBody *body = &reader->file->graph;
    uint32_t number = are_outputs ? GRAPH_OUTPUTS : GRAPH_INPUTS;
    size_t most = MAX_FILE_PORTS + (are_outputs ? 0 : body->initializer_count);
    size_t count = onnx_count(reader, graph, number, most, are_outputs ? "outputs" : "inputs");
    OnnxPort *ports = onnx_alloc(reader, count, sizeof *ports);
    names->names = onnx_alloc(reader, count, sizeof *names->names);
    for (WireField field; wire_find(&graph, number, &field);) {
        Wire message = wire_message(&field, "ValueInfoProto");
        OnnxTensor key = {.name = onnx_text(reader, message, PORT_NAME)};
        // Older files list their weights among the inputs.
        if (!are_outputs && bsearch(&key, body->initializers, body->initializer_count, sizeof key,
                                    compare_initializers))
            continue;
        ports[names->count] = read_port(reader, message, are_outputs);
        names->names[names->count++] = key.name;
    }
    return ports;
}

// Each walk over the graph brings back pages of a mapped file, so the weights are copied out last.
static void read_graph(OnnxReader *reader, Wire graph) {
    OnnxBody *body = &reader->file->graph;
    if (wire_count(graph, GRAPH_SPARSE_INITIALIZERS))
        onnx_refuse(reader, "the graph has a sparse_initializer; gemmd takes dense tensors only");
    read_nodes(reader, graph, GRAPH_NODES, body);

    size_t count = onnx_count(reader, graph, GRAPH_INITIALIZERS, MAX_FILE_NODES, "initializers");
    body->initializers = onnx_alloc(reader, count, sizeof *body->initializers);
    Wire rest = graph;
    for (WireField field; wire_find(&rest, GRAPH_INITIALIZERS, &field);)
        body->initializers[body->initializer_count++].name =
            onnx_tensor_name(reader, wire_message(&field, "TensorProto"));
    qsort(body->initializers, body->initializer_count, sizeof(OnnxTensor), compare_initializers);

    reader->file->inputs = read_ports(reader, graph, false, &body->inputs);
    reader->file->outputs = read_ports(reader, graph, true, &body->outputs);
    if (body->outputs.count == 0)
        onnx_refuse(reader, "the graph has no output");

    OnnxTensor *next = body->initializers;
    for (WireField field; wire_find(&graph, GRAPH_INITIALIZERS, &field);)
        *next++ = onnx_read_tensor(reader, wire_message(&field, "TensorProto"), NULL);
    qsort(body->initializers, body->initializer_count, sizeof(OnnxTensor), compare_initializers);
}

void onnx_read_messages(OnnxReader *reader, Wire model) {
    OnnxFile *file = reader->file;
    if (!wire_count(model, MODEL_GRAPH))
        onnx_refuse(reader, "the ONNX file has no graph; it may be cut short");
    if (wire_count(model, MODEL_TRAINING))
        onnx_refuse(reader, "the model has training_info; export it for inference");
    read_opsets(reader, model, MODEL_OPSETS, &file->graph);
    read_graph(reader, onnx_message(reader, model, MODEL_GRAPH, "GraphProto"));

    size_t count = onnx_count(reader, model, MODEL_FUNCTIONS, MAX_FUNCTIONS, "functions");
    file->functions = onnx_alloc(reader, count, sizeof *file->functions);
    for (WireField field; wire_find(&model, MODEL_FUNCTIONS, &field);)
        file->functions[file->function_count++] =
            read_function(reader, wire_message(&field, "FunctionProto"));
}
