// Reads a TensorProto, whose values are raw bytes, a list of numbers, or a part of another file.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/tensor/number.h"
#include "proto/onnx/reader.h"

// The numbers of the fields.
enum { TENSOR_SIZES = 1, TENSOR_TYPE, TENSOR_SEGMENT, TENSOR_FLOATS, TENSOR_INT32S };
enum { TENSOR_STRINGS = 6, TENSOR_INT64S, TENSOR_NAME, TENSOR_RAW, TENSOR_DOUBLES, TENSOR_UINT64S };
enum { TENSOR_EXTERNAL = 13, TENSOR_LOCATION };
enum { ENTRY_KEY = 1, ENTRY_VALUE };

enum { COPY_BYTES = 4 << 20 };

// In the order of ONNX's numbers, by our names. Those that dtype_parse does not know are refused.
static const char *const TYPE_NAMES[] = {
    "undefined", "fp32",       "uint8",   "int8",    "uint16",      "int16",   "int32",
    "int64",     "string",     "bool",    "fp16",    "fp64",        "uint32",  "uint64",
    "complex64", "complex128", "bf16",    "fp8e4m3", "fp8e4m3fnuz", "fp8e5m2", "fp8e5m2fnuz",
    "uint4",     "int4",       "fp4e2m1", "fp8e8m0", "uint2",       "int2"};

const char *onnx_dtype_name(int64_t number) {
    return (uint64_t)number < COUNT_OF(TYPE_NAMES) ? TYPE_NAMES[number] : "unknown";
}

DType onnx_dtype(int64_t number) {
    return dtype_parse(onnx_dtype_name(number));
}

struct ExternalFile {
    const char *name;
    OnnxBytes content;
    ExternalFile *next;
};

// A tensor that is being read.
typedef struct {
    OnnxReader *reader;
    Wire message;
    char label[MESSAGE_SIZE / 2];
    DType dtype;
    Shape shape;
} Described;

static Shape read_sizes(const Described *tensor) {
    Shape shape = {0};
    WireNumbers sizes = {tensor->message, TENSOR_SIZES, .type = WIRE_VARINT};
    for (uint64_t size; wire_next_number(&sizes, &size); shape.dims[shape.rank++] = size) {
        if (shape.rank == MAX_RANK)
            onnx_refuse(tensor->reader, "%s has more than %d axes", tensor->label, MAX_RANK);
        if (size > INT64_MAX)
            onnx_refuse(tensor->reader, "%s has a negative size", tensor->label);
    }
    if (!shape_is_addressable(&shape))
        onnx_refuse(tensor->reader, "%s has the shape %s, which is too large", tensor->label,
                    shape_text(&shape).text);
    return shape;
}

// Nothing is allocated until the file has shown that it holds so much.
static Tensor *create(const Described *tensor, size_t found, size_t wanted, const char *unit) {
    OnnxReader *reader = tensor->reader;
    if (found != wanted)
        onnx_refuse(reader, "%s has %zu %s, but %s %s takes %zu", tensor->label, found, unit,
                    dtype_name(tensor->dtype), shape_text(&tensor->shape).text, wanted);
    onnx_check_bytes(reader);
    HeldTensor *held = onnx_alloc(reader, 1, sizeof *held);
    *held = (HeldTensor){tensor_create(tensor->dtype, &tensor->shape, reader->error),
                         reader->file->tensors};
    if (!held->tensor)
        onnx_leave(reader);
    reader->file->tensors = held;
    reader->file->weight_bytes += tensor_bytes(held->tensor);
    return held->tensor;
}

static void give_pages_back(const char *bytes, size_t size) {
    size_t into_page = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)bytes - into_page, size + into_page, MADV_DONTNEED);
}

static Tensor *from_bytes(const Described *described, OnnxBytes raw) {
    size_t size = dtype_bytes(described->dtype, shape_count(&described->shape));
    Tensor *tensor = create(described, raw.size, size, "bytes");
    for (size_t done = 0; done < size; done += COPY_BYTES) {
        size_t part = size_min(COPY_BYTES, size - done);
        memcpy((char *)tensor->data + done, raw.bytes + done, part);
        if (raw.mapped)
            give_pages_back(raw.bytes + done, part);
    }
    return tensor;
}

// Each number of the list holds the bits of one value, or of one byte of smaller values.
static Tensor *from_list(const Described *described) {
    WireNumbers list = {described->message, TENSOR_INT32S, .type = WIRE_VARINT};
    switch (described->dtype) {
    case DTYPE_FP32: list.number = TENSOR_FLOATS, list.type = WIRE_FIXED32; break;
    case DTYPE_FP64: list.number = TENSOR_DOUBLES, list.type = WIRE_FIXED64; break;
    case DTYPE_INT64: list.number = TENSOR_INT64S; break;
    case DTYPE_UINT32:
    case DTYPE_UINT64: list.number = TENSOR_UINT64S; break;
    default: break;
    }
    size_t width = dtype_bytes(described->dtype, 1);
    size_t count = dtype_bytes(described->dtype, shape_count(&described->shape)) / width;
    Tensor *tensor = create(described, wire_count_numbers(list), count, "numbers");
    char *next = tensor->data;
    for (uint64_t bits; wire_next_number(&list, &bits); next += width)
        memcpy(next, &bits, width);
    return tensor;
}

static bool stays_in_folder(const char *name) {
    if (!*name || *name == '/' || strchr(name, '\\'))
        return false;
    for (const char *dots = name; (dots = strstr(dots, "..")); dots++)
        if ((dots == name || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return false;
    return true;
}

static OnnxBytes open_external(const Described *tensor, const char *name) {
    OnnxReader *reader = tensor->reader;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    if (!stays_in_folder(name))
        onnx_refuse(reader, "%s has its external data at \"%.120s\", outside the model's folder",
                    tensor->label, name);
    if (!reader->source->open)
        onnx_refuse(reader,
                    "the model keeps weights in the external data file \"%.120s\"; make one file "
                    "with onnx.save(onnx.load(\"model.onnx\"), \"whole.onnx\"), or export with "
                    "external_data=False",
                    name);
    for (const ExternalFile *file = reader->externals; file; file = file->next)
        if (strcmp(file->name, name) == 0)
            return file->content;
    if (++reader->external_count > MAX_EXTERNAL_FILES)
        onnx_refuse(reader, "the model has more than %d files of external data",
                    MAX_EXTERNAL_FILES);
    ExternalFile *file = onnx_alloc(reader, 1, sizeof *file);
    *file = (ExternalFile){.name = name, .next = reader->externals};
    if (!reader->source->open(reader->source->context, name, &file->content, reader->error))
        onnx_leave(reader);
    reader->externals = file;
    return file->content;
}

static size_t parse_size(const Described *tensor, const char *key, const char *text) {
    char *end;
    errno = 0;
    size_t size = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        onnx_refuse(tensor->reader, "%s has external data whose %s is \"%.40s\"", tensor->label,
                    key, text);
    return size;
}

static OnnxBytes find_external(const Described *tensor) {
    const char *name = "";
    size_t offset = 0, length = dtype_bytes(tensor->dtype, shape_count(&tensor->shape));
    Wire rest = tensor->message;
    for (WireField field; wire_find(&rest, TENSOR_EXTERNAL, &field);) {
        Wire entry = wire_message(&field, "StringStringEntryProto");
        const char *key = onnx_text(tensor->reader, entry, ENTRY_KEY);
        const char *value = onnx_text(tensor->reader, entry, ENTRY_VALUE);
        if (strcmp(key, "location") == 0)
            name = value;
        else if (strcmp(key, "offset") == 0)
            offset = parse_size(tensor, key, value);
        else if (strcmp(key, "length") == 0)
            length = parse_size(tensor, key, value);
    }
    OnnxBytes file = open_external(tensor, name);
    if (size_add(offset, length) > file.size)
        onnx_refuse(tensor->reader, "%s takes %zu bytes from %zu on of \"%.80s\", which has %zu",
                    tensor->label, length, offset, name, file.size);
    return (OnnxBytes){length ? file.bytes + offset : NULL, length, file.mapped};
}

const char *onnx_tensor_name(OnnxReader *reader, Wire message) {
    return onnx_text(reader, message, TENSOR_NAME);
}

OnnxTensor onnx_read_tensor(OnnxReader *reader, Wire message, const char *owner) {
    OnnxTensor result = {.name = onnx_tensor_name(reader, message)};
    Described tensor = {.reader = reader, .message = message};
    if (owner)
        snprintf(tensor.label, sizeof tensor.label, "the tensor of %.180s", owner);
    else
        snprintf(tensor.label, sizeof tensor.label, "initializer \"%.120s\"", result.name);
    int64_t type = onnx_integer(message, TENSOR_TYPE);
    tensor.dtype = type == ONNX_STRING ? DTYPE_INT64 : onnx_dtype(type);
    if (!tensor.dtype)
        onnx_refuse(reader, "%s has the type %s, which gemmd does not take", tensor.label,
                    onnx_dtype_name(type));
    if (wire_count(message, TENSOR_SEGMENT))
        onnx_refuse(reader, "%s is a segment; gemmd takes whole tensors only", tensor.label);
    tensor.shape = read_sizes(&tensor);

    WireField raw_field = wire_last(message, TENSOR_RAW, WIRE_BYTES);
    WireBytes raw = wire_bytes(&raw_field);
    if (type == ONNX_STRING) {
        Labels *strings = &result.strings;
        strings->texts = onnx_texts(reader, message, TENSOR_STRINGS, &strings->count);
        result.tensor = create(&tensor, strings->count, shape_count(&tensor.shape), "strings");
        for (size_t i = 0; i < strings->count; i++)
            code_store(DTYPE_INT64, result.tensor->data, i, i);
    } else if (onnx_integer(message, TENSOR_LOCATION)) {
        result.tensor = from_bytes(&tensor, find_external(&tensor));
    } else if (raw.size) {
        bool mapped = reader->source->file.mapped;
        result.tensor = from_bytes(&tensor, (OnnxBytes){raw.bytes, raw.size, mapped});
    } else {
        result.tensor = from_list(&tensor);
    }
    return result;
}
