// Reads vectors, and fits them to a collection.
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "compute/base/pace.h"
#include "proto/qdrant/request.h"
#include "proto/text/decimal.h"

enum { MAX_EMBEDDED_BYTES = 1 << 20 };

static bool refuse_value(const Spot *vector, size_t index) {
    JsonWalk walk = walk_into(vector->json);
    while (walk.count <= index)
        walk_next(&walk);
    Spot value = spot_element(vector, &walk);
    if (walk_kind(value.json) == '[')
        return spot_fail(vector, ERROR_INVALID_VALUE,
                         "is a list of lists, but gemmd has no multivectors; send one flat list");
    return spot_fail_type(&value, "a finite number that float32 holds");
}

static bool read_values(const Spot *spot, GivenVector *vector) {
    Buffer *scratch = &spot->reader->scratch;
    scratch->size = 0;
    size_t room = size_min(walk_size(spot->json) / 2, MAX_VECTOR_WIDTH), count = 0;
    float *values = (float *)buffer_reserve(scratch, room * sizeof *values);
    if (!values)
        return fail_out_of_memory(spot->reader->error);
    for (const char *at = spot->json.start + 1;; count++) {
        while (*at <= ' ' || *at == ',')
            at++;
        if (*at == ']')
            break;
        if (count == MAX_VECTOR_WIDTH)
            return spot_fail(spot, ERROR_SHAPE_MISMATCH, "has more than %d values",
                             MAX_VECTOR_WIDTH);
        if (!decimal_is_digit(at[*at == '-']))
            return refuse_value(spot, count);
        Decimal decimal = decimal_read(at, spot->json.end);
        values[count] = (float)decimal_round(&decimal).odd;
        if (isinf(values[count]))
            return refuse_value(spot, count);
        at = decimal.end;
    }
    float *kept = spot_alloc(spot, count, sizeof *kept);
    vector->width = count;
    return kept && (vector->values = memcpy(kept, values, count * sizeof *kept));
}

static bool read_text(const Spot *spot, GivenVector *vector) {
    Spot text, model, options, prompt = {0};
    if (!SPOT_MEMBERS(spot, NULL, "indices values image object", {"text", &text, true},
                      {"model", &model, true}, {"options", .spot = &options}) ||
        (spot_is_given(&options) &&
         !SPOT_MEMBERS(&options, NULL, NULL, {"prompt_name", .spot = &prompt})) ||
        !spot_read_label(&model, &vector->model) || !spot_read_label(&prompt, &vector->prompt_name))
        return false;
    if (walk_kind(text.json) != '"')
        return spot_fail_type(&text, "a string");
    char *bytes = spot_alloc(spot, walk_size(text.json), 1);
    if (!bytes)
        return false;
    vector->text = bytes;
    vector->text_size = (size_t)(walk_decode(text.json, bytes) - bytes);
    return vector->text_size <= MAX_EMBEDDED_BYTES ||
           spot_fail(&text, ERROR_TOO_LARGE, "has %zu bytes, over the limit of %d",
                     vector->text_size, MAX_EMBEDDED_BYTES);
}

bool given_vector_read(const Spot *spot, GivenVector *vector) {
    if (!pace())
        return false;
    if (spot_has_member(spot, "indices"))
        return spot_fail(spot, ERROR_INVALID_VALUE, "is sparse, but gemmd has only dense vectors");
    switch (walk_kind(spot->json)) {
    case '[': return read_values(spot, vector);
    case '{': return read_text(spot, vector);
    default: return spot_fail_type(spot, "a list of numbers, or {\"text\", \"model\"}");
    }
}

// A text has strings for members, which a vector under a name is not.
bool given_vector_open(const Spot *spot, Spot *inner, const char **name) {
    *inner = *spot;
    *name = "";
    if (walk_kind(spot->json) != '{' || spot_has_member(spot, "indices"))
        return true;
    JsonWalk only = {0};
    FOR_EACH_JSON (walk, spot->json) {
        if (walk_kind(walk.value) == '"')
            return true;
        only = walk;
    }
    if (only.count != 1)
        return spot_fail(spot, ERROR_INVALID_VALUE, "has %zu vectors, but a point has exactly one",
                         only.count);
    inner->json = only.key;
    bool done = spot_read_label(inner, name);
    inner->json = only.value;
    return done;
}

bool qdrant_refuse_vector(const QdrantRequest *request, size_t index, Error *error, ErrorCode code,
                          const char *format, ...) {
    char path[FIELD_SIZE] = "query", problem[MESSAGE_SIZE];
    if (request->verb == QDRANT_QUERY_BATCH)
        snprintf(path, sizeof path, "searches[%zu].query", index);
    else if (request->verb == QDRANT_UPSERT)
        snprintf(path, sizeof path,
                 request->is_columns ? "batch.vectors[%zu]" : "points[%zu].vector", index);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    point_report(error, code, path, request->ids ? &request->ids[index] : NULL, problem);
    return false;
}

// Rounds to the nearest even, several times faster than the conversion that serves every dtype.
// What is too large gets a code from infinity's up.
static uint32_t half_magnitude(float value) {
    static const uint32_t LEAST_NORMAL = 0x38800000, ONE_HALF = 0x3F000000, REBIAS = 112 << 23;
    enum { DROPPED_BITS = 13 };
    // Beside 0.5, the last place of an fp32 is that of a subnormal fp16.
    float both[] = {fabsf(value), fabsf(value) + 0.5F};
    uint32_t bits[2];
    memcpy(bits, both, sizeof bits);
    uint32_t rounding = (1 << (DROPPED_BITS - 1)) - 1 + (bits[0] >> DROPPED_BITS & 1);
    return bits[0] < LEAST_NORMAL ? bits[1] - ONE_HALF
                                  : (bits[0] - REBIAS + rounding) >> DROPPED_BITS;
}

bool qdrant_take_vector(const QdrantRequest *request, size_t index, const Schema *schema,
                        DType dtype, void *out, Error *error) {
    enum { HALF_INFINITY = 0x7C00, HALF_SIGN_BIT = 15 };
    const GivenVector *vector = &request->vectors[index];
    if (strcmp(vector->name, schema->vector_name) != 0)
        return qdrant_refuse_vector(request, index, error, ERROR_INVALID_VALUE,
                                    "is for the vector named \"%.60s\", but the collection's is "
                                    "\"%.60s\"",
                                    vector->name, schema->vector_name);
    if (vector->width != schema->format.width)
        return qdrant_refuse_vector(request, index, error, ERROR_SHAPE_MISMATCH,
                                    "has %zu values, but the collection's vectors have %zu",
                                    vector->width, schema->format.width);
    double square = 0;
    for (size_t i = 0; i < vector->width; i++)
        square += (double)vector->values[i] * vector->values[i];
    double length = sqrt(square);
    bool has_unit_length = schema->format.metric == METRIC_COSINE || vector->text;
    double factor = has_unit_length && length > 0 ? 1 / length : 1;
    if (length * factor > MAX_VECTOR_LENGTH)
        return qdrant_refuse_vector(request, index, error, ERROR_INVALID_DATA,
                                    "has the length %g, over the limit of %g", length,
                                    MAX_VECTOR_LENGTH);
    for (size_t i = 0; dtype == DTYPE_FP32 && i < vector->width; i++)
        ((float *)out)[i] = (float)(vector->values[i] * factor);
    for (size_t i = 0; dtype == DTYPE_FP16 && i < vector->width; i++) {
        uint32_t code = half_magnitude((float)(vector->values[i] * factor));
        if (code >= HALF_INFINITY)
            return qdrant_refuse_vector(request, index, error, ERROR_INVALID_DATA,
                                        "holds %g, but float16 ends at 65504", vector->values[i]);
        ((uint16_t *)out)[i] =
            (uint16_t)(code | (signbit(vector->values[i]) != 0) << HALF_SIGN_BIT);
    }
    return true;
}
