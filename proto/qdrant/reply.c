// Labels and payloads are JSON already, and are copied as they are.
#include "proto/qdrant/reply.h"

#include <inttypes.h>

#include "compute/search/nearness.h"
#include "proto/text/decimal.h"

void qdrant_open_reply(Buffer *out) {
    buffer_append_text(out, "{\"result\":");
}

static void write_float(Buffer *out, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    char *room = buffer_reserve(out, DECIMAL_SIZE);
    if (room)
        out->size += (size_t)(decimal_write(room, DTYPE_FP32, bits) - room);
}

void qdrant_close_reply(Buffer *out, double seconds) {
    buffer_append_text(out, ",\"status\":\"ok\",\"time\":");
    write_float(out, (float)seconds);
    buffer_append_text(out, "}\n");
}

void qdrant_write_error(Buffer *out, const Error *error) {
    buffer_append_text(out, "{\"status\":{\"error\":");
    buffer_append_json_string(out, error->message);
    buffer_printf(out, ",\"code\":\"%s\"},\"time\":0}\n", error_code_name(error->code));
}

void qdrant_write_outcome(Buffer *out, QdrantVerb verb, uint64_t operation) {
    if (verb == QDRANT_CREATE || verb == QDRANT_DROP)
        buffer_append_text(out, operation ? "true" : "false");
    else
        buffer_printf(out, "{\"operation_id\":%" PRIu64 ",\"status\":\"completed\"}", operation);
}

static void write_vector(Buffer *out, const Schema *schema, const void *vector) {
    if (*schema->vector_name)
        buffer_printf(out, "{\"%s\":", schema->vector_name);
    for (size_t i = 0; i < schema->format.width; i++) {
        buffer_append_text(out, i ? "," : "[");
        write_float(out, schema->format.dtype == DTYPE_FP16
                             ? widen_half(((const uint16_t *)vector)[i])
                             : ((const float *)vector)[i]);
    }
    buffer_append_text(out, *schema->vector_name ? "]}" : "]");
}

void qdrant_write_point(Buffer *out, const Schema *schema, const PointQuery *query,
                        const Point *point, const float *score) {
    buffer_append_text(out, "{\"id\":");
    buffer_append_text(out, id_text(&point->id).text);
    if (score) {
        buffer_append_text(out, ",\"version\":");
        buffer_append_unsigned(out, point->operation);
        buffer_append_text(out, ",\"score\":");
        write_float(out, *score);
    }
    if (query->shows_payload) {
        buffer_append_text(out, ",\"payload\":");
        payloads_select(out, point->payload, &query->keys);
    }
    if (query->shows_vector) {
        buffer_append_text(out, ",\"vector\":");
        write_vector(out, schema, point->vector);
    }
    buffer_append_text(out, "}");
}

// Clients require the settings of a graph and of optimisers. These are how Qdrant says "none".
void qdrant_write_description(Buffer *out, const Schema *schema, size_t points,
                              const size_t *indexed) {
    buffer_printf(out,
                  "{\"status\":\"green\",\"optimizer_status\":\"ok\",\"points_count\":%zu,"
                  "\"indexed_vectors_count\":0,\"segments_count\":1,"
                  "\"config\":{\"params\":{\"vectors\":",
                  points);
    schema_write_vectors(out, schema);
    buffer_append_text(out,
                       "},\"hnsw_config\":{\"m\":0,\"ef_construct\":0,\"full_scan_threshold\":0},"
                       "\"optimizer_config\":{\"deleted_threshold\":0.25,"
                       "\"vacuum_min_vector_number\":0,\"default_segment_number\":1,"
                       "\"flush_interval_sec\":0}},\"payload_schema\":{");
    for (size_t i = 0; i < schema->index_count; i++)
        buffer_printf(out, "%s\"%s\":{\"data_type\":\"%s\",\"points\":%zu}", i ? "," : "",
                      schema->indexes[i].key, schema->indexes[i].type, indexed[i]);
    buffer_append_text(out, "}}");
}
