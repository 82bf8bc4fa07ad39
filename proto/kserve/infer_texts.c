// The input of a text model: BYTES with a text in each row, or a pair of them.
#include "proto/kserve/infer_texts.h"

#include "compute/base/pace.h"
#include "proto/model/of_text.h"

bool infer_expect_texts(JobRequest *request, const char *datatype, const Shape *shape,
                        const char *field, Error *error) {
    TextTask task = model_as_text(request->model)->task;
    FieldPath path = field_path(field, "datatype");
    if (strcmp(datatype, "BYTES") != 0)
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s is \"%.40s\", but the model takes text, as BYTES", path.text, datatype);
    size_t columns = shape->rank == 1 ? 1 : shape->rank == 2 ? shape->dims[1] : 0;
    path = field_path(field, "shape");
    if (columns == 1 ? task == TASK_RERANK : columns != 2 || task == TASK_EMBED)
        return fail(error, ERROR_SHAPE_MISMATCH, path.text, "%s is %s, but the model takes %s",
                    path.text, shape_text(shape).text,
                    task == TASK_EMBED    ? "[N] texts"
                    : task == TASK_RERANK ? "[N,2]: pairs of a query and a document"
                                          : "[N] texts or [N,2] pairs");
    size_t count = shape->dims[0];
    if (count == 0 || count > MAX_TEXTS)
        return fail(error, count ? ERROR_TOO_LARGE : ERROR_INVALID_VALUE, path.text,
                    "%s is %s, but a request has from 1 to %d rows of text", path.text,
                    shape_text(shape).text, MAX_TEXTS);
    request->texts = (RequestTexts){.count = count, .are_pairs = columns == 2};
    request->texts.inputs = pool_alloc(&request->texts.pool, count * sizeof(TextInput));
    return request->texts.inputs || fail_out_of_memory(error);
}

static size_t string_count(const RequestTexts *texts) {
    return texts->count << texts->are_pairs;
}

static Source *next_string(RequestTexts *texts) {
    size_t index = texts->strings_given++;
    TextInput *input = &texts->inputs[index >> texts->are_pairs];
    return texts->are_pairs && index % 2 ? &input->pair : &input->text;
}

static bool refuse_count(const RequestTexts *texts, const char *field, Error *error) {
    return fail(error, ERROR_INVALID_DATA, field,
                "the data of %s does not hold the %zu strings that its shape calls for", field,
                string_count(texts));
}

bool infer_add_text(JobRequest *request, const void *bytes, size_t size, const char *field,
                    Error *error) {
    RequestTexts *texts = &request->texts;
    if (texts->strings_given == string_count(texts))
        return refuse_count(texts, field, error);
    if (!text_check_size(size, field, error))
        return false;
    char *copy = pace() ? pool_alloc(&texts->pool, size + 1) : NULL;
    if (copy)
        *next_string(texts) = (Source){.bytes = memcpy(copy, bytes, size), .size = size};
    return copy || fail_out_of_memory(error);
}

bool infer_check_texts(const JobRequest *request, const char *field, Error *error) {
    return request->texts.strings_given == string_count(&request->texts) ||
           refuse_count(&request->texts, field, error);
}

bool infer_unpack_texts(JobRequest *request, const char *bytes, size_t size, const char *field,
                        Error *error) {
    for (size_t at = 0; at < size;) {
        uint32_t length = UINT32_MAX;
        if (size - at >= sizeof length)
            memcpy(&length, bytes + at, sizeof length);
        at += sizeof length;
        if (at + length > size)
            return fail(error, ERROR_INVALID_DATA, field,
                        "the data of %s ends within a string; each is its length in 4 bytes, "
                        "little-endian, and then its UTF-8",
                        field);
        if (!infer_add_text(request, bytes + at, length, field, error))
            return false;
        at += length;
    }
    return infer_check_texts(request, field, error);
}

static bool read_strings(Piece list, int depth, const char *field, JobRequest *request) {
    RequestTexts *texts = &request->texts;
    Elements elements;
    if (!elements_open(list, SIZE_MAX, &elements))
        return false;
    for (size_t i = 0; i < elements.count; i++) {
        Piece piece = elements_next(&elements);
        if (texts->strings_given == string_count(texts))
            return refuse_count(texts, field, list.field->reader->error);
        if (!(depth == 0 && piece_is_list(piece)
                  ? read_strings(piece, depth + 1, field, request)
                  : piece_read_text(piece, &texts->pool, next_string(texts))))
            return false;
    }
    return true;
}

bool infer_read_texts(JobRequest *request, const Field *data, const char *field) {
    return read_strings(piece_of(data), 0, field, request) &&
           infer_check_texts(request, field, data->reader->error);
}
