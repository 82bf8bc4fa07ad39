// Each request finds its points as a probe's hits, and all write them in the same way.
#include "server/collections/inquiry.h"

#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "proto/qdrant/reply.h"
#include "server/collections/filtering.h"

static const double POINTS_PER_US = 4, KEYS_PER_US = 100, NUMBERS_PER_US = 20;
static const double TERMS_PER_US = 2000, BYTES_PER_US = 2000;

static bool make_probes(Inquiry *inquiry, size_t count) {
    Probe *probes = pool_alloc(&inquiry->pool, count * sizeof *probes);
    inquiry->search = (Search){&inquiry->edition->set, probes, .probe_count = probes ? count : 0};
    return probes;
}

static bool make_hits(Inquiry *inquiry, Probe *probe, size_t wanted) {
    probe->wanted = size_min(wanted, inquiry->edition->points);
    return (probe->hits = pool_alloc(&inquiry->pool, probe->wanted * sizeof(Hit)));
}

static bool prepare_probe(Inquiry *inquiry, size_t index, Error *error) {
    const Edition *edition = inquiry->edition;
    const PointQuery *query = &inquiry->request->queries[index];
    Probe *probe = &inquiry->search.probes[index];
    float *vector = pool_alloc(&inquiry->pool, edition->set.format.width * sizeof *vector);
    if (!vector)
        return fail_out_of_memory(error);
    probe->query = vector;
    inquiry->search.ignores_sketches |= query->ignores_sketches;
    if (!qdrant_take_vector(inquiry->request, index, &edition->schema, DTYPE_FP32, vector, error))
        return false;
    // The queries of a batch often have one filter.
    if (index > 0 && filter_equals(query->filter, query[-1].filter))
        probe->masks = probe[-1].masks;
    else if (query->filter && !(probe->masks = filtering_find(edition, query->filter)))
        return fail_out_of_memory(error);
    return make_hits(inquiry, probe,
                     query->candidates ? query->candidates : query->offset + query->limit) ||
           fail_out_of_memory(error);
}

bool inquiry_prepare(Inquiry *inquiry, Error *error) {
    if (!make_probes(inquiry, inquiry->request->count))
        return fail_out_of_memory(error);
    for (size_t i = 0; i < inquiry->request->count; i++)
        if (!pace() || !prepare_probe(inquiry, i, error))
            return false;
    return search_start_job(&inquiry->job, &inquiry->search, error);
}

typedef struct {
    Inquiry *inquiry;
    const Edition *edition;
    Buffer *out;
    size_t max_bytes;
    Error *error;
} Answer;

static bool write_points(const Answer *answer, const PointQuery *query, const Hit *hits,
                         size_t count) {
    const Schema *schema = &answer->edition->schema;
    if (query->shown_vector && strcmp(query->shown_vector, schema->vector_name) != 0)
        return fail(answer->error, ERROR_INVALID_VALUE, "with_vector",
                    "with_vector names \"%.100s\", but the collection's vector is \"%.100s\"",
                    query->shown_vector, schema->vector_name);
    buffer_append_text(answer->out, "[");
    for (size_t i = 0; i < count && !answer->out->failed; i++) {
        Point point = edition_read(answer->edition, hits[i]);
        buffer_append_text(answer->out, i ? "," : "");
        qdrant_write_point(answer->out, schema, query, &point,
                           inquiry_has_job(answer->inquiry) ? &hits[i].score : NULL);
        if (answer->out->size > answer->max_bytes)
            return fail(answer->error, ERROR_TOO_LARGE, NULL,
                        "the answer is over the limit of %zu bytes; ask for fewer points, or raise "
                        "--max-result",
                        answer->max_bytes);
        if (!pace())
            return false;
    }
    buffer_append_text(answer->out, "]");
    return true;
}

static bool misses_threshold(const VectorSet *set, float score, float threshold) {
    return set->format.metric == METRIC_EUCLID ? score >= threshold : score <= threshold;
}

static bool answer_query(const Answer *answer, size_t index) {
    const VectorSet *set = &answer->edition->set;
    const PointQuery *query = &answer->inquiry->request->queries[index];
    Probe *probe = &answer->inquiry->search.probes[index];
    probe_sort(probe, set);
    while (probe->found > 0 &&
           misses_threshold(set, probe->hits[probe->found - 1].score, query->threshold))
        probe->found--;
    if (query->candidates &&
        !probe_diversify(probe, set, query->offset + query->limit, query->diversity))
        return fail_out_of_memory(answer->error);
    size_t skipped = size_min(query->offset, probe->found);
    buffer_append_text(answer->out, index ? ",{\"points\":" : "{\"points\":");
    bool done = write_points(answer, query, probe->hits + skipped, probe->found - skipped);
    buffer_append_text(answer->out, "}");
    return done;
}

static bool answer_batch(const Answer *answer) {
    buffer_append_text(answer->out, "[");
    for (size_t i = 0; i < answer->inquiry->request->count; i++)
        if (!answer_query(answer, i))
            return false;
    buffer_append_text(answer->out, "]");
    return true;
}

// For the requests without a job. NULL on failure.
static Probe *open_probe(const Answer *answer, const Filter *filter, size_t wanted) {
    Inquiry *inquiry = answer->inquiry;
    Probe *probe = make_probes(inquiry, 1) ? inquiry->search.probes : NULL;
    if (probe && make_hits(inquiry, probe, wanted) &&
        (probe->masks = filtering_find(answer->edition, filter)))
        return probe;
    error_set_out_of_memory(answer->error);
    return NULL;
}

// In the order of the request, and each point once.
static bool answer_retrieval(const Answer *answer) {
    const QdrantRequest *request = answer->inquiry->request;
    Probe *probe = open_probe(answer, NULL, request->count);
    if (!probe)
        return false;
    RowMask *unseen = (RowMask *)probe->masks;
    for (size_t i = 0; i < request->count; i++) {
        Hit place;
        if (edition_find(answer->edition, &request->ids[i], &place) &&
            mask_has(&unseen[place.view], place.row)) {
            mask_remove(&unseen[place.view], place.row);
            probe->hits[probe->found++] = place;
        }
    }
    return write_points(answer, request->queries, probe->hits, probe->found);
}

// Hits of equal scores are ranked by their ids. One more than the page tells where the next starts.
static bool answer_scroll(const Answer *answer) {
    const PointQuery *query = answer->inquiry->request->queries;
    const VectorSet *set = &answer->edition->set;
    Probe *probe = open_probe(answer, query->filter, query->limit + 1);
    for (uint32_t view = 0; probe && view < set->view_count && pace(); view++)
        FOR_EACH_ROW (row, &probe->masks[view])
            if (row_key_compare(&set->views[view].block->keys[row], &query->first_id) >= 0)
                probe_offer(probe, set, (Hit){0, view, (uint32_t)row});
    if (!probe)
        return false;
    probe_sort(probe, set);
    buffer_append_text(answer->out, "{\"points\":");
    if (!write_points(answer, query, probe->hits, size_min(probe->found, query->limit)))
        return false;
    IdText next = {"null"};
    if (probe->found > query->limit) {
        Point point = edition_read(answer->edition, probe->hits[query->limit]);
        next = id_text(&point.id);
    }
    buffer_printf(answer->out, ",\"next_page_offset\":%s}", next.text);
    return true;
}

static bool count_points(const Answer *answer, const Filter *filter, size_t *count) {
    RowMask *masks = filtering_find(answer->edition, filter);
    *count = 0;
    for (size_t view = 0; masks && view < answer->edition->set.view_count; view++)
        *count += mask_count(&masks[view]);
    memory_free(masks);
    return masks || fail_out_of_memory(answer->error);
}

static bool answer_count(const Answer *answer) {
    size_t count;
    bool done = count_points(answer, answer->inquiry->request->queries->filter, &count);
    buffer_printf(answer->out, "{\"count\":%zu}", count);
    return done;
}

static bool answer_description(const Answer *answer) {
    const Schema *schema = &answer->edition->schema;
    size_t indexed[MAX_FIELD_INDEXES];
    for (size_t i = 0; i < schema->index_count; i++) {
        Term edges[2];
        Filter filter = {FILTER_TERMS, .path.text = schema->indexes[i].key};
        filter_ask_for_values(&filter, edges);
        if (!count_points(answer, &filter, &indexed[i]))
            return false;
    }
    qdrant_write_description(answer->out, schema, answer->edition->points, indexed);
    return true;
}

bool inquiry_answer(Inquiry *inquiry, Buffer *out, size_t max_bytes, Error *error) {
    const Answer answer = {inquiry, inquiry->edition, out, max_bytes, error};
    switch (inquiry->request->verb) {
    case QDRANT_QUERY: return answer_query(&answer, 0);
    case QDRANT_QUERY_BATCH: return answer_batch(&answer);
    case QDRANT_RETRIEVE: return answer_retrieval(&answer);
    case QDRANT_SCROLL: return answer_scroll(&answer);
    case QDRANT_COUNT: return answer_count(&answer);
    default: return answer_description(&answer);
    }
}

double inquiry_cost_to_prepare(const Inquiry *inquiry) {
    double cost = 0;
    for (size_t i = 0; i < inquiry->request->count; i++)
        cost += filtering_cost(inquiry->edition, inquiry->request->queries[i].filter) +
                (double)inquiry->edition->set.format.width / TERMS_PER_US;
    return cost;
}

static double cost_to_write(const Edition *edition, const PointQuery *query, size_t count) {
    double payload = (double)edition->payload_bytes / (double)size_max(edition->points, 1);
    return (double)size_min(count, edition->points) *
           (1 / POINTS_PER_US + query->shows_payload * payload / BYTES_PER_US +
            query->shows_vector * (double)edition->set.format.width / NUMBERS_PER_US);
}

double inquiry_cost_to_answer(const Inquiry *inquiry) {
    const Edition *edition = inquiry->edition;
    const QdrantRequest *request = inquiry->request;
    const PointQuery *query = request->queries;
    double points = (double)edition->points, cost = 0;
    switch (request->verb) {
    case QDRANT_EXISTS:
    case QDRANT_DESCRIBE: return points * (double)edition->schema.index_count / TERMS_PER_US;
    case QDRANT_RETRIEVE:
        return (double)request->count / POINTS_PER_US +
               cost_to_write(edition, query, request->count);
    case QDRANT_COUNT: return filtering_cost(edition, query->filter);
    case QDRANT_SCROLL:
        return filtering_cost(edition, query->filter) + points / KEYS_PER_US +
               cost_to_write(edition, query, query->limit);
    default: break;
    }
    for (; query < request->queries + request->count; query++) {
        size_t wanted = query->offset + query->limit;
        cost += cost_to_write(edition, query, wanted) +
                (double)(query->candidates * wanted * edition->set.format.width) / TERMS_PER_US;
    }
    return cost;
}

void inquiry_clear(Inquiry *inquiry) {
    job_clear(&inquiry->job);
    const Probe *probes = inquiry->search.probes;
    for (size_t i = 0; i < inquiry->search.probe_count; i++)
        if (i + 1 == inquiry->search.probe_count || probes[i].masks != probes[i + 1].masks)
            memory_free((void *)probes[i].masks);
    pool_free(&inquiry->pool);
    edition_release(inquiry->edition);
    *inquiry = (Inquiry){0};
}
