// A load request holds a definition as a string of JSON, and files: in JSON as base64, and in a
// protobuf as bytes.
#include "proto/kserve/repository.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "proto/base64/base64.h"
#include "proto/json/loader.h"
#include "proto/kserve/infer.h"
#include "proto/kserve/members.h"
#include "proto/onnx/onnx.h"
#include "proto/protobuf/wire.h"

static const char FILE_PREFIX[] = "file:", VERSION_PREFIX[] = "file:" KSERVE_VERSION "/";

static const char CONFIG[] = "parameters.config";

static bool read_index(const JsonReader *reader, bool *ready_only) {
    Field root = field_root(reader), parameters, ready = field_member(&root, "ready");
    return kserve_parameters(&root, &parameters) && field_read_bool(&ready, ready_only);
}

bool repository_read_index(Body body, bool *ready_only, Error *error) {
    *ready_only = false;
    JsonReader reader = {.error = error};
    bool done = body.size == 0 || (document_parse(&reader.document, body.bytes, body.size, error) &&
                                   read_index(&reader, ready_only));
    document_clear(&reader.document);
    return done;
}

static const Span *find_string(const Field *field, const char *expected) {
    const Span *span = field_span(field);
    if (span && span->kind == SPAN_STRING)
        return span;
    field_report_type(field, expected);
    return NULL;
}

static bool read_config(const Field *field, Load *load) {
    const Span *span = find_string(field, "a string that holds a model as JSON");
    if (!span)
        return false;
    // With its quotes it is a JSON text, and known to be well-formed.
    load->config_string =
        loader_parse(span->start - 1, span->end - span->start + 2, JSON_DECODE_ANY, NULL);
    load->config = (Body){.bytes = json_string_value(load->config_string),
                          .size = json_string_length(load->config_string)};
    return load->config_string || fail_out_of_memory(field->reader->error);
}

static bool name_file(const char *key, LoadFile *file, Error *error) {
    FieldPath path = field_path("parameters", key);
    if (strncmp(key, VERSION_PREFIX, strlen(VERSION_PREFIX)) != 0)
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s must start with \"%s\", as a model has no other version", path.text,
                    VERSION_PREFIX);
    file->name = key + strlen(VERSION_PREFIX);
    return true;
}

static bool read_file(const Field *field, LoadFile *file) {
    Error *error = field->reader->error;
    if (!name_file(field->name, file, error))
        return false;
    const Span *span = find_string(field, "a file as base64");
    size_t size;
    if (!span || !base64_measure(span->start, span->end - span->start, field_spell(field).text,
                                 &size, error))
        return false;
    char *room = buffer_reserve(&file->contents, size);
    if (!room)
        return fail_out_of_memory(error);
    file->contents.size = size;
    return base64_decode(span->start, span->end - span->start, room, size) ||
           field_fail(field, ERROR_INVALID_DATA, "is not base64");
}

// The file says all that Triton's config does, so only its "parameters" count.
static bool read_triton_config(Load *load, Error *error) {
    if (load->config.size <= MAX_SKELETON)
        load->triton = loader_parse(load->config.bytes, load->config.size, 0, NULL);
    if (!json_is_object(load->triton))
        return fail(error, ERROR_INVALID_VALUE, CONFIG,
                    "%s must be Triton's configuration as JSON, or be left out", CONFIG);
    return !json_object_get(load->triton, "steps") ||
           fail(error, ERROR_INVALID_VALUE, CONFIG,
                "%s is a list of steps, which cannot stand beside an ONNX file", CONFIG);
}

const char *repository_parameter(const Load *load, const char *name) {
    json_t *entry = json_object_get(json_object_get(load->triton, "parameters"), name);
    const char *text =
        json_string_value(json_is_object(entry) ? json_object_get(entry, "string_value") : entry);
    return entry && !text ? "" : text;
}

// Beside a list of steps, a file of tensors may have any name.
static bool find_onnx(Load *load, bool has_config, Error *error) {
    const LoadFile *misnamed = NULL;
    for (LoadFile *file = load->files; file < load->files + load->file_count; file++) {
        bool is_onnx = onnx_is_model(file->contents.bytes, file->contents.size);
        if (strcmp(file->name, "model.onnx") == 0 && (is_onnx || !has_config))
            load->onnx = file;
        else if (is_onnx)
            misnamed = file;
    }
    if (load->onnx || !misnamed)
        return true;
    error_set(error, ERROR_INVALID_VALUE, NULL, "an ONNX file must be called \"%smodel.onnx\"",
              VERSION_PREFIX);
    return repository_blame(misnamed, error);
}

static bool check_parts(Load *load, Error *error) {
    if (!find_onnx(load, load->config.bytes, error))
        return false;
    if (load->config.bytes)
        return !load->onnx || read_triton_config(load, error);
    return load->file_count == 0 || load->onnx ||
           fail(error, ERROR_MISSING_FIELD, CONFIG,
                "%s is required beside files, unless one is \"%smodel.onnx\"", CONFIG,
                VERSION_PREFIX);
}

static bool read_load(const JsonReader *reader, Load *load) {
    Field root = field_root(reader), parameters;
    if (!kserve_parameters(&root, &parameters))
        return false;
    Field config = field_member(&parameters, "config");
    load->files = memory_alloc_zeroed(json_object_size(parameters.value) * sizeof *load->files);
    if (!load->files)
        return fail_out_of_memory(reader->error);
    for (void *pair = json_object_iter(parameters.value); pair;
         pair = json_object_iter_next(parameters.value, pair)) {
        Field field = field_member(&parameters, json_object_iter_key(pair));
        if (strncmp(field.name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 &&
            !read_file(&field, &load->files[load->file_count++]))
            return false;
    }
    return (!config.value || read_config(&config, load)) && check_parts(load, reader->error);
}

bool repository_read_load(Body body, Load *load, Error *error) {
    JsonReader reader = {.error = error};
    bool done =
        body.size == 0 || (document_parse_strings(&reader.document, body.bytes, body.size, error) &&
                           read_load(&reader, load));
    load->document = reader.document;
    return done;
}

// Field numbers of proto/grpc/inference.proto.
enum { LOAD_PARAMETERS = 3, STRING_PARAMETER = 3, BYTES_PARAMETER = 4 };

// A JSON request has no room for more either.
enum { MAX_LOAD_PARAMETERS = 8192, MAX_KEY_SIZE = 4096 };

static bool add_file(Load *load, WireEntry entry, Error *error) {
    char *key = pool_alloc(&load->names, size_min(entry.key.size, MAX_KEY_SIZE) + 1);
    if (!key)
        return fail_out_of_memory(error);
    if (!wire_copy_text(entry.key, key, size_min(entry.key.size, MAX_KEY_SIZE) + 1))
        return fail(error, ERROR_INVALID_VALUE, "parameters",
                    "the name of \"%.100s\" holds a NUL, or is too long", key);
    LoadFile *file = &load->files[load->file_count++];
    if (!name_file(key, file, error))
        return false;
    const LoadFile *first = load->files;
    while (strcmp(first->name, file->name) != 0)
        first++;
    if (first != file || wire_count(entry.value, BYTES_PARAMETER) == 0) {
        error_set(error, ERROR_INVALID_VALUE, NULL, "a file must be given once, as a bytes_param");
        return repository_blame(file, error);
    }
    WireBytes contents = wire_last_bytes(entry.value, BYTES_PARAMETER);
    buffer_append(&file->contents, contents.bytes, contents.size);
    return (!file->contents.failed && pace()) || fail_out_of_memory(error);
}

static bool read_parameter(Load *load, WireEntry entry, Error *error) {
    WireBytes start = {entry.key.bytes, size_min(entry.key.size, strlen(FILE_PREFIX))};
    if (wire_equal(start, wire_text(FILE_PREFIX)))
        return add_file(load, entry, error);
    if (!wire_equal(entry.key, wire_text("config")))
        return true;
    WireBytes config = wire_last_bytes(entry.value, STRING_PARAMETER);
    load->config = (Body){.bytes = config.bytes, .size = config.size};
    return config.size > 0 || fail(error, ERROR_INVALID_VALUE, CONFIG,
                                   "%s must be a string_param that holds a model as JSON", CONFIG);
}

bool repository_read_load_protobuf(Body body, Load *load, Error *error) {
    WireFault fault = {0};
    Wire message = wire_open(body.bytes, body.size, "RepositoryModelLoadRequest", &fault);
    size_t count = wire_count(message, LOAD_PARAMETERS);
    if (count > MAX_LOAD_PARAMETERS)
        return fail(error, ERROR_TOO_LARGE, "parameters", "parameters has over %d entries",
                    MAX_LOAD_PARAMETERS);
    load->files = memory_alloc_zeroed(count * sizeof *load->files);
    bool done = load->files || fail_out_of_memory(error);
    for (WireField field; done && wire_find(&message, LOAD_PARAMETERS, &field);)
        done = read_parameter(load, wire_entry(&field, "ModelRepositoryParameter"), error);
    return wire_check(&fault, error) && done && check_parts(load, error);
}

bool repository_blame(const LoadFile *file, Error *error) {
    Error cause = *error;
    char field[FIELD_SIZE];
    snprintf(field, sizeof field, "parameters.%s%s", VERSION_PREFIX, file->name);
    return fail(error, cause.code, field, "%s: %s", field, cause.message);
}

void repository_load_clear(Load *load) {
    for (size_t i = 0; i < load->file_count; i++)
        buffer_clear(&load->files[i].contents);
    memory_free(load->files);
    json_decref(load->config_string);
    json_decref(load->triton);
    document_clear(&load->document);
    pool_free(&load->names);
    *load = (Load){0};
}
