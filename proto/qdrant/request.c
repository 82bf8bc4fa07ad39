// Reads the requests that write. readings.c has the others.
#include "proto/qdrant/request.h"

static bool make_points(const Spot *spot, QdrantRequest *request) {
    return (request->vectors = spot_alloc(spot, request->count, sizeof *request->vectors)) &&
           (request->payloads = spot_alloc(spot, request->count, sizeof *request->payloads));
}

static bool read_point(const Spot *point, QdrantRequest *request) {
    Spot id, vector, payload, values;
    size_t at = point->index;
    point->reader->point = NULL;
    if (!SPOT_MEMBERS(point, NULL, NULL, {"id", &id, true}, {"vector", &vector, true},
                      {"payload", .spot = &payload}) ||
        !spot_read_id(&id, &request->ids[at]))
        return false;
    point->reader->point = &request->ids[at];
    return given_vector_open(&vector, &values, &request->vectors[at].name) &&
           given_vector_read(&values, &request->vectors[at]) &&
           payloads_read(&payload, &request->payloads[at]);
}

static bool read_points(const Spot *list, QdrantRequest *request) {
    request->ids = spot_open_list(list, 1, MAX_REQUEST_POINTS, sizeof(RowKey), &request->count);
    if (!request->ids || !make_points(list, request))
        return false;
    FOR_EACH_JSON (walk, list->json) {
        Spot point = spot_element(list, &walk);
        if (!read_point(&point, request))
            return false;
    }
    return true;
}

static bool check_column(const Spot *list, size_t count) {
    return spot_open_list(list, count, count, 0, &(size_t){0});
}

static bool read_columns(const Spot *batch, QdrantRequest *request) {
    Spot ids, named, vectors, payloads;
    const char *name;
    request->is_columns = true;
    if (!SPOT_MEMBERS(batch, NULL, NULL, {"ids", &ids, true}, {"vectors", &named, true},
                      {"payloads", .spot = &payloads}) ||
        !(request->ids = spot_read_ids(&ids, 1, &request->count)) || !make_points(batch, request) ||
        !given_vector_open(&named, &vectors, &name) || !check_column(&vectors, request->count) ||
        (spot_is_given(&payloads) && !check_column(&payloads, request->count)))
        return false;
    JsonWalk beside = spot_is_given(&payloads) ? walk_into(payloads.json) : (JsonWalk){0};
    FOR_EACH_JSON (walk, vectors.json) {
        Spot vector = spot_element(&vectors, &walk), payload = payloads;
        if (spot_is_given(&payloads) && walk_next(&beside))
            payload = spot_element(&payloads, &beside);
        batch->reader->point = &request->ids[vector.index];
        request->vectors[vector.index].name = name;
        if (!given_vector_read(&vector, &request->vectors[vector.index]) ||
            !payloads_read(&payload, &request->payloads[vector.index]))
            return false;
    }
    return true;
}

static bool read_upsert(const Spot *body, QdrantRequest *request) {
    static const char *const MODES[] = {"upsert"};
    Spot points, batch, mode;
    if (!SPOT_MEMBERS(body, NULL, "shard_key update_filter", {"points", .spot = &points},
                      {"batch", .spot = &batch}, {"update_mode", .spot = &mode}) ||
        !spot_read_choice(&mode, MODES, COUNT_OF(MODES), &(int){0}))
        return false;
    if (spot_is_given(&points) == spot_is_given(&batch))
        return spot_fail(body, ERROR_INVALID_VALUE, "needs exactly one of points and batch");
    return spot_is_given(&points) ? read_points(&points, request) : read_columns(&batch, request);
}

// Deleting points, and the four changes to payloads.
static bool read_edit(const Spot *body, QdrantRequest *request) {
    QdrantVerb verb = request->verb;
    Spot points, filter, what = {0}, key = {0};
    bool has_patch = verb == QDRANT_SET_PAYLOAD || verb == QDRANT_OVERWRITE_PAYLOAD;
    const char *what_name = has_patch ? "payload" : verb == QDRANT_DELETE_PAYLOAD ? "keys" : NULL;
    if (!SPOT_MEMBERS(body, NULL, "shard_key", {"points", .spot = &points},
                      {"filter", .spot = &filter}, {what_name, &what, true},
                      {verb == QDRANT_SET_PAYLOAD ? "key" : NULL, .spot = &key}))
        return false;
    if (spot_is_given(&points) == spot_is_given(&filter))
        return spot_fail(body, ERROR_INVALID_VALUE, "needs exactly one of points and filter");
    request->deleted.excludes = true;
    return filter_read(&filter, &request->filter) &&
           (request->filter || (request->ids = spot_read_ids(&points, 1, &request->count))) &&
           (!spot_is_given(&key) || key_path_read(&key, &request->patched)) &&
           (verb == QDRANT_DELETE_PAYLOAD ? key_selection_read(&what, &request->deleted)
                                          : payloads_read(&what, &request->patch));
}

static bool read_body(const Spot *body, QdrantRequest *request) {
    switch (request->verb) {
    case QDRANT_CREATE:
        return (request->schema = spot_alloc(body, 1, sizeof(Schema))) &&
               schema_read(body, request->schema);
    case QDRANT_INDEX:
        return (request->index = spot_alloc(body, 1, sizeof(FieldIndex))) &&
               field_index_read(body, request->index);
    case QDRANT_UPSERT: return read_upsert(body, request);
    default:
        return qdrant_writes(request->verb) ? read_edit(body, request)
                                            : qdrant_read_reading(body, request);
    }
}

bool qdrant_request_read(const char *body, size_t size, QdrantRequest *request, Error *error) {
    if (request->verb <= QDRANT_DESCRIBE || request->verb == QDRANT_DROP)
        return true;
    SpotReader reader = {&request->pool, .error = error};
    Spot root = {.reader = &reader};
    bool done = walk_check(body, size, &root.json, error) && read_body(&root, request);
    buffer_clear(&reader.scratch);
    return done;
}

void qdrant_request_clear(QdrantRequest *request) {
    pool_free(&request->pool);
    *request = (QdrantRequest){.verb = request->verb};
}
