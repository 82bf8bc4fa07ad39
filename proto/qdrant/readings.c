// Reads the requests that retrieve, scroll, count and query.
#include <math.h>

#include "proto/qdrant/request.h"

enum { DEFAULT_LIMIT = 10 };
static const double DEFAULT_DIVERSITY = 0.5;

static bool read_shown_payload(const Spot *spot, PointQuery *query) {
    Spot include = *spot, exclude = {0};
    char kind = walk_kind(spot->json);
    query->keys.excludes = true;
    if (kind != '[' && kind != '{')
        return spot_read_bool(spot, &query->shows_payload);
    if (kind == '{' && !SPOT_MEMBERS(spot, NULL, NULL, {"include", .spot = &include},
                                     {"exclude", .spot = &exclude}))
        return false;
    if (spot_is_given(&include) == spot_is_given(&exclude))
        return spot_fail(spot, ERROR_INVALID_VALUE, "needs exactly one of include and exclude");
    query->shows_payload = true;
    query->keys.excludes = spot_is_given(&exclude);
    return key_selection_read(query->keys.excludes ? &exclude : &include, &query->keys);
}

static bool read_shown_vector(const Spot *spot, PointQuery *query) {
    if (walk_kind(spot->json) != '[')
        return spot_read_bool(spot, &query->shows_vector);
    if (!spot_open_list(spot, 0, 1, 0, &(size_t){0}))
        return false;
    JsonWalk walk = walk_into(spot->json);
    query->shows_vector = walk_next(&walk);
    Spot name = spot_element(spot, &walk);
    return spot_read_label(&name, &query->shown_vector);
}

static bool read_mmr(const Spot *mmr, PointQuery *query) {
    Spot diversity, candidates;
    query->diversity = DEFAULT_DIVERSITY;
    query->candidates = query->limit;
    if (!SPOT_MEMBERS(mmr, NULL, NULL, {"diversity", .spot = &diversity},
                      {"candidates_limit", .spot = &candidates}) ||
        !spot_read_double(&diversity, &query->diversity) ||
        !spot_read_size(&candidates, 1, MAX_MMR_CANDIDATES, &query->candidates))
        return false;
    if (query->candidates > MAX_MMR_CANDIDATES)
        return spot_fail(mmr, ERROR_INVALID_VALUE, "takes a limit of at most %d",
                         MAX_MMR_CANDIDATES);
    return (query->diversity >= 0 && query->diversity <= 1) ||
           spot_fail_type(&diversity, "from 0 to 1");
}

static bool read_target(const Spot *spot, PointQuery *query, GivenVector *vector) {
    Spot nearest = *spot, mmr = {0};
    bool is_bare = walk_kind(spot->json) != '{' || spot_has_member(spot, "model") ||
                   spot_has_member(spot, "indices");
    if (!is_bare && !SPOT_MEMBERS(spot, NULL,
                                  "recommend discover context order_by fusion rrf dbsf formula "
                                  "sample relevance_feedback",
                                  {"nearest", &nearest, true}, {"mmr", .spot = &mmr}))
        return false;
    return given_vector_read(&nearest, vector) && (!spot_is_given(&mmr) || read_mmr(&mmr, query));
}

// All of it only tunes Qdrant. To ignore the quantisation is to ignore our sketches too.
static bool read_tuning(const Spot *params, PointQuery *query) {
    Spot quantisation = {0}, ignore = {0};
    return (!spot_is_given(params) ||
            SPOT_MEMBERS(params, "hnsw_ef exact indexed_only acorn idf max_sparse_dims", NULL,
                         {"quantization", .spot = &quantisation})) &&
           (!spot_is_given(&quantisation) || SPOT_MEMBERS(&quantisation, "rescore oversampling",
                                                          NULL, {"ignore", .spot = &ignore})) &&
           spot_read_bool(&ignore, &query->ignores_sketches);
}

static bool read_query(const Spot *body, PointQuery *query, GivenVector *vector) {
    Spot target, using, filter, params, threshold, limit, offset, payload, shown;
    double least = NAN;
    query->limit = DEFAULT_LIMIT;
    vector->name = "";
    bool done = SPOT_MEMBERS(body, "with_prefetch_scores", "prefetch lookup_from shard_key",
                             {"query", &target, true}, {"using", .spot = &using},
                             {"filter", .spot = &filter}, {"params", .spot = &params},
                             {"score_threshold", .spot = &threshold}, {"limit", .spot = &limit},
                             {"offset", .spot = &offset}, {"with_payload", .spot = &payload},
                             {"with_vector", .spot = &shown}) &&
                spot_read_size(&limit, 1, MAX_QUERY_RESULTS, &query->limit) &&
                spot_read_size(&offset, 0, MAX_QUERY_RESULTS - query->limit, &query->offset) &&
                read_target(&target, query, vector) && spot_read_label(&using, &vector->name) &&
                filter_read(&filter, &query->filter) && read_tuning(&params, query) &&
                spot_read_double(&threshold, &least) && read_shown_payload(&payload, query) &&
                read_shown_vector(&shown, query);
    query->threshold = (float)least;
    return done;
}

static bool read_batch(const Spot *body, QdrantRequest *request) {
    Spot list;
    if (!SPOT_MEMBERS(body, NULL, NULL, {"searches", &list, true}) ||
        !(request->queries =
              spot_open_list(&list, 0, MAX_BATCH_QUERIES, sizeof(PointQuery), &request->count)) ||
        !(request->vectors = spot_alloc(&list, request->count, sizeof(GivenVector))))
        return false;
    FOR_EACH_JSON (walk, list.json) {
        Spot search = spot_element(&list, &walk);
        if (!read_query(&search, &request->queries[search.index], &request->vectors[search.index]))
            return false;
    }
    return true;
}

static bool read_retrieval(const Spot *body, QdrantRequest *request, PointQuery *query) {
    Spot ids, payload, shown;
    query->shows_payload = true;
    return SPOT_MEMBERS(body, NULL, "shard_key", {"ids", &ids, true},
                        {"with_payload", .spot = &payload}, {"with_vector", .spot = &shown}) &&
           (request->ids = spot_read_ids(&ids, 0, &request->count)) &&
           read_shown_payload(&payload, query) && read_shown_vector(&shown, query);
}

static bool read_scroll(const Spot *body, PointQuery *query) {
    Spot offset, limit, filter, payload, shown;
    query->limit = DEFAULT_LIMIT;
    query->shows_payload = true;
    return SPOT_MEMBERS(body, NULL, "shard_key order_by", {"offset", .spot = &offset},
                        {"limit", .spot = &limit}, {"filter", .spot = &filter},
                        {"with_payload", .spot = &payload}, {"with_vector", .spot = &shown}) &&
           spot_read_id(&offset, &query->first_id) &&
           spot_read_size(&limit, 1, MAX_QUERY_RESULTS, &query->limit) &&
           filter_read(&filter, &query->filter) && read_shown_payload(&payload, query) &&
           read_shown_vector(&shown, query);
}

bool qdrant_read_reading(const Spot *body, QdrantRequest *request) {
    if (request->verb == QDRANT_QUERY_BATCH)
        return read_batch(body, request);
    PointQuery *query = request->queries = spot_alloc(body, 1, sizeof *query);
    Spot filter;
    if (!query)
        return false;
    switch (request->verb) {
    case QDRANT_RETRIEVE: return read_retrieval(body, request, query);
    case QDRANT_SCROLL: return read_scroll(body, query);
    case QDRANT_COUNT:
        return SPOT_MEMBERS(body, "exact", "shard_key", {"filter", .spot = &filter}) &&
               filter_read(&filter, &query->filter);
    default:
        request->count = 1;
        return (request->vectors = spot_alloc(body, 1, sizeof(GivenVector))) &&
               read_query(body, query, request->vectors);
    }
}
