// A schema has no pointers into anything that ends, so it is copied by assignment.
#include "proto/qdrant/schema.h"

#include <unistr.h>

static const char *const DISTANCES[METRIC_COUNT] = {
    [METRIC_COSINE] = "Cosine", [METRIC_DOT] = "Dot", [METRIC_EUCLID] = "Euclid"};
static const char *const DATATYPES[] = {"float32", "float16"};
static const char *const INDEX_TYPES[] = {"keyword", "integer", "float", "bool", "uuid"};

bool collection_check_name(const char *name, Error *error) {
    size_t length = strlen(name);
    bool is_valid = length < LABEL_SIZE && !u8_check((const uint8_t *)name, length);
    for (size_t i = 0; i < length; i++)
        is_valid &= (uint8_t)name[i] >= ' ' && !strchr("<>:\"/\\|?*", name[i]);
    return is_valid || fail(error, ERROR_INVALID_VALUE, NULL,
                            "a collection cannot be named \"%.100s\"; a name is up to %d bytes of "
                            "UTF-8, with no "
                            "control character and none of < > : \" / \\ | ? *",
                            name, LABEL_SIZE - 1);
}

static bool read_format(const Spot *spot, VectorFormat *format) {
    Spot size, distance, datatype;
    int metric = 0, is_half = 0;
    bool done = SPOT_MEMBERS(spot, "hnsw_config quantization_config on_disk memory",
                             "multivector_config", {"size", &size, true},
                             {"distance", &distance, true}, {"datatype", .spot = &datatype}) &&
                spot_read_size(&size, 1, MAX_VECTOR_WIDTH, &format->width) &&
                spot_read_choice(&distance, DISTANCES, METRIC_COUNT, &metric) &&
                spot_read_choice(&datatype, DATATYPES, COUNT_OF(DATATYPES), &is_half);
    format->metric = (Metric)metric;
    format->dtype = is_half ? DTYPE_FP16 : DTYPE_FP32;
    return done;
}

// Under a name stands an object, and a format has values that are not.
static bool has_names(Json vectors) {
    if (walk_kind(vectors) != '{')
        return false;
    FOR_EACH_JSON (walk, vectors)
        if (walk_kind(walk.value) != '{')
            return false;
    return true;
}

bool schema_read(const Spot *body, Schema *schema) {
    Spot vectors;
    *schema = (Schema){0};
    if (!SPOT_MEMBERS(
            body,
            "shard_number sharding_method replication_factor write_consistency_factor "
            "on_disk_payload payload id_tracker rescoring_strategy hnsw_config wal_config "
            "optimizers_config quantization_config strict_mode_config",
            "sparse_vectors metadata init_from", {"vectors", &vectors, true}))
        return false;
    if (!has_names(vectors.json))
        return read_format(&vectors, &schema->format);
    if (walk_count(vectors.json) != 1)
        return spot_fail(&vectors, ERROR_INVALID_VALUE,
                         "names %zu vectors, but a collection has exactly one",
                         walk_count(vectors.json));
    JsonWalk walk = walk_into(vectors.json);
    walk_next(&walk);
    const char *name = "";
    if (!spot_read_label(&(Spot){walk.key, body->reader, body, .name = "vectors"}, &name))
        return false;
    stpcpy(schema->vector_name, name);
    return read_format(&(Spot){walk.value, body->reader, &vectors, .name = name}, &schema->format);
}

bool field_index_read(const Spot *body, FieldIndex *index) {
    Spot name, schema, type;
    KeyPath path;
    int choice = 0;
    if (!SPOT_MEMBERS(body, NULL, NULL, {"field_name", &name, true},
                      {"field_schema", &schema, true}) ||
        !key_path_read(&name, &path))
        return false;
    type = schema;
    if ((walk_kind(schema.json) == '{' &&
         !SPOT_MEMBERS(
             &schema,
             "is_tenant is_principal on_disk memory enable_hnsw lookup range prefix nested", NULL,
             {"type", &type, true})) ||
        !spot_read_choice(&type, INDEX_TYPES, COUNT_OF(INDEX_TYPES), &choice))
        return false;
    stpcpy(index->key, path.text);
    index->type = INDEX_TYPES[choice];
    return true;
}

size_t schema_find_index(const Schema *schema, const char *key) {
    size_t at = 0;
    while (at < schema->index_count && strcmp(schema->indexes[at].key, key) != 0)
        at++;
    return at;
}

bool schema_add_index(Schema *schema, const FieldIndex *index, Error *error) {
    size_t at = schema_find_index(schema, index->key);
    if (at == MAX_FIELD_INDEXES)
        return fail(error, ERROR_INVALID_VALUE, "field_name",
                    "the collection has %d indexes, which is the limit", MAX_FIELD_INDEXES);
    schema->indexes[at] = *index;
    schema->index_count = size_max(schema->index_count, at + 1);
    return true;
}

void schema_write_vectors(Buffer *out, const Schema *schema) {
    const VectorFormat *format = &schema->format;
    if (*schema->vector_name)
        buffer_printf(out, "{\"%s\":", schema->vector_name);
    buffer_printf(out, "{\"size\":%zu,\"distance\":\"%s\",\"datatype\":\"%s\"}%s", format->width,
                  DISTANCES[format->metric], DATATYPES[format->dtype == DTYPE_FP16],
                  *schema->vector_name ? "}" : "");
}

void schema_save(Buffer *out, const Schema *schema) {
    buffer_append_text(out, "[{\"vectors\":");
    schema_write_vectors(out, schema);
    for (size_t i = 0; i < schema->index_count; i++)
        buffer_printf(out, "},{\"field_name\":\"%s\",\"field_schema\":\"%s\"",
                      schema->indexes[i].key, schema->indexes[i].type);
    buffer_append_text(out, "}]");
}

static bool read_saved(const Spot *list, Schema *schema) {
    size_t count;
    if (!spot_open_list(list, 1, 1 + MAX_FIELD_INDEXES, 0, &count))
        return false;
    FOR_EACH_JSON (walk, list->json) {
        Spot body = spot_element(list, &walk);
        if (body.index == 0 ? !schema_read(&body, schema)
                            : !field_index_read(&body, &schema->indexes[schema->index_count++]))
            return false;
    }
    return true;
}

bool schema_load(const char *text, size_t size, Schema *schema, Error *error) {
    Pool pool = {0};
    Spot list = {.reader = &(SpotReader){&pool, .error = error}};
    bool done = walk_check(text, size, &list.json, error) && read_saved(&list, schema);
    pool_free(&pool);
    return done;
}
