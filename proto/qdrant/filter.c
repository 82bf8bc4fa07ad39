// Reads filters into the request's pool.
#include "proto/qdrant/filter.h"

#include <string.h>

#include "compute/base/pace.h"
#include "proto/text/decimal.h"

static Filter *add_part(const Spot *spot, Filter *whole, FilterKind kind) {
    Filter *part = spot_alloc(spot, 1, sizeof *part);
    if (part) {
        *part = (Filter){kind, .next = whole->parts};
        whole->parts = part;
    }
    return part;
}

static bool is_number(const Spot *spot) {
    return spot_is_given(spot) && decimal_skip(spot->json.start, spot->json.end);
}

static bool read_exact_value(const Spot *spot, Term *term) {
    Json value = spot->json;
    char kind = walk_kind(value);
    if (kind == '"') {
        char *text = spot_alloc(spot, walk_size(value), 1);
        if (!text)
            return false;
        *text = '"';
        value = (Json){text, mempcpy(walk_respell(value, text + 1), "\"", 1)};
    }
    bool is_exact = kind == '"' || kind == 't' || kind == 'f' || is_number(spot);
    return (is_exact && term_kind(*term = term_of(value)) != TERM_REAL) ||
           spot_fail_type(spot, "a string, a 64-bit integer, true or false (for others use range)");
}

// Each value gets an interval. Two more edges around them all turn the set inside out.
static bool read_values(const Spot *list, bool excepts, Filter *filter) {
    size_t count;
    Term *values = spot_open_list(list, 0, MAX_REQUEST_POINTS, sizeof *values, &count);
    Term *edges = filter->edges = values ? spot_alloc(list, 2 * count + 2, sizeof *edges) : NULL;
    if (!edges)
        return false;
    FOR_EACH_JSON (walk, list->json) {
        Spot value = spot_element(list, &walk);
        if (!pace_at(value.index) || !read_exact_value(&value, &values[value.index]))
            return false;
    }
    terms_sort(values, count);
    if (excepts)
        *edges++ = term_first_of(TERM_BOOL);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && values[i] == values[i - 1])
            continue;
        *edges++ = values[i];
        *edges++ = term_after(values[i]);
    }
    if (excepts)
        *edges++ = term_first_of(TERM_KIND_COUNT);
    filter->count = (size_t)(edges - filter->edges);
    return true;
}

static bool make_edges(const Spot *spot, Filter *filter, size_t count) {
    filter->count = count;
    return (filter->edges = spot_alloc(spot, count, sizeof(Term)));
}

static bool read_match(const Spot *match, Filter *filter) {
    Spot value, any, except;
    if (!SPOT_MEMBERS(match, NULL, "text text_any phrase prefix substring",
                      {"value", .spot = &value}, {"any", .spot = &any},
                      {"except", .spot = &except}))
        return false;
    if (spot_is_given(&value) + spot_is_given(&any) + spot_is_given(&except) != 1)
        return spot_fail(match, ERROR_INVALID_VALUE, "needs exactly one of value, any and except");
    if (!spot_is_given(&value))
        return read_values(spot_is_given(&any) ? &any : &except, spot_is_given(&except), filter);
    if (!make_edges(match, filter, 2) || !read_exact_value(&value, &filter->edges[0]))
        return false;
    filter->edges[1] = term_after(filter->edges[0]);
    return true;
}

// The same interval among the integers and among the reals.
static bool read_range(const Spot *range, Filter *filter) {
    enum { GTE, GT, LT, LTE, LIMIT_COUNT };
    Spot limits[LIMIT_COUNT];
    if (!SPOT_MEMBERS(range, NULL, NULL, {"gte", .spot = &limits[GTE]}, {"gt", .spot = &limits[GT]},
                      {"lt", .spot = &limits[LT]}, {"lte", .spot = &limits[LTE]}) ||
        !make_edges(range, filter, 4))
        return false;
    Term low = 0, high = term_first_of(1);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (!spot_is_given(&limits[i]))
            continue;
        if (!is_number(&limits[i]))
            return spot_fail_type(&limits[i], "a number (store a time as one, such as Unix time)");
        Term edge = term_of(limits[i].json) % term_first_of(1);
        edge = i == GT || i == LTE ? term_after(edge) : edge;
        low = i < LT && edge > low ? edge : low;
        high = i >= LT && edge < high ? edge : high;
    }
    for (int i = 0; i < 4; i++)
        filter->edges[i] =
            term_first_of(i < 2 ? TERM_INTEGER : TERM_REAL) + (i % 2 && high > low ? high : low);
    return true;
}

static bool read_field(const Spot *condition, Filter *whole) {
    Spot key, match, range;
    Filter *filter = add_part(condition, whole, FILTER_TERMS);
    if (!filter ||
        !SPOT_MEMBERS(condition, NULL,
                      "geo_bounding_box geo_radius geo_polygon values_count is_empty is_null",
                      {"key", &key, true}, {"match", .spot = &match}, {"range", .spot = &range}) ||
        !key_path_read(&key, &filter->path))
        return false;
    if (spot_is_given(&match) == spot_is_given(&range))
        return spot_fail(condition, ERROR_INVALID_VALUE, "needs exactly one of match and range");
    return spot_is_given(&match) ? read_match(&match, filter) : read_range(&range, filter);
}

void filter_ask_for_values(Filter *filter, Term edges[2]) {
    edges[0] = term_first_of(TERM_NULL_IN_LIST);
    edges[1] = term_first_of(TERM_KIND_COUNT);
    filter->edges = edges;
    filter->count = 2;
}

static bool read_absence(const Spot *spot, bool is_empty, Filter *whole) {
    Spot key;
    if (!spot_is_given(spot))
        return true;
    if (is_empty && !(whole = add_part(spot, whole, FILTER_NONE)))
        return false;
    Filter *filter = add_part(spot, whole, FILTER_TERMS);
    if (!filter || !SPOT_MEMBERS(spot, NULL, NULL, {"key", &key, true}) ||
        !key_path_read(&key, &filter->path) || !make_edges(spot, filter, 2))
        return false;
    if (is_empty)
        filter_ask_for_values(filter, filter->edges);
    else
        filter->edges[1] = term_first_of(TERM_BOOL);
    return true;
}

static bool read_ids(const Spot *list, Filter *whole) {
    if (!spot_is_given(list))
        return true;
    Filter *filter = add_part(list, whole, FILTER_IDS);
    return filter && (filter->ids = spot_read_ids(list, 0, &filter->count));
}

static bool read_condition(const Spot *condition, Filter *whole);

// A list of conditions, or a lone one. An empty `should` rules nothing out.
static bool read_clause(const Spot *clause, FilterKind kind, Filter *whole) {
    bool is_list = walk_kind(clause->json) == '[';
    if (!spot_is_given(clause) || (is_list && walk_count(clause->json) == 0))
        return true;
    if (kind != FILTER_ALL && !(whole = add_part(clause, whole, kind)))
        return false;
    if (!is_list)
        return read_condition(clause, whole);
    FOR_EACH_JSON (walk, clause->json) {
        Spot condition = spot_element(clause, &walk);
        if (!read_condition(&condition, whole))
            return false;
    }
    return true;
}

// Null counts as absent, but {"has_id": null} was not meant to pass every point.
static bool is_void(Json condition) {
    const Json CLAUSES[] = {JSON_TEXT("\"must\""), JSON_TEXT("\"should\""),
                            JSON_TEXT("\"must_not\""), JSON_TEXT("\"min_should\"")};
    bool names_more = false;
    FOR_EACH_JSON (walk, condition) {
        if (walk_kind(walk.value) != 'n')
            return false;
        size_t i = 0;
        while (i < COUNT_OF(CLAUSES) && !walk_equal(walk.key, CLAUSES[i]))
            i++;
        names_more |= i == COUNT_OF(CLAUSES);
    }
    return names_more;
}

static bool read_condition(const Spot *condition, Filter *whole) {
    if (walk_kind(condition->json) == '{' && is_void(condition->json))
        return spot_fail(condition, ERROR_INVALID_VALUE, "has only nulls, so it is no condition");
    if (++condition->reader->condition_count > MAX_CONDITIONS)
        return spot_fail(condition, ERROR_INVALID_VALUE,
                         "is over the limit of %d conditions in a filter; match can take a list",
                         MAX_CONDITIONS);
    if (spot_has_member(condition, "key") || spot_has_member(condition, "match") ||
        spot_has_member(condition, "range"))
        return read_field(condition, whole);
    Spot must, should, must_not, has_id, is_empty, is_null;
    return SPOT_MEMBERS(condition, NULL, "min_should nested has_vector slice",
                        {"must", .spot = &must}, {"should", .spot = &should},
                        {"must_not", .spot = &must_not}, {"has_id", .spot = &has_id},
                        {"is_empty", .spot = &is_empty}, {"is_null", .spot = &is_null}) &&
           (whole->kind == FILTER_ALL || (whole = add_part(condition, whole, FILTER_ALL))) &&
           read_clause(&must, FILTER_ALL, whole) && read_clause(&should, FILTER_ANY, whole) &&
           read_clause(&must_not, FILTER_NONE, whole) && read_ids(&has_id, whole) &&
           read_absence(&is_empty, true, whole) && read_absence(&is_null, false, whole);
}

bool filter_read(const Spot *spot, Filter **filter) {
    *filter = NULL;
    spot->reader->condition_count = 0;
    return !spot_is_given(spot) ||
           ((*filter = spot_alloc(spot, 1, sizeof **filter)) && read_condition(spot, *filter));
}

static bool has_same_values(const Filter *a, const Filter *b) {
    if (a->kind == FILTER_TERMS && strcmp(a->path.text, b->path.text) != 0)
        return false;
    return a->count == 0 ||
           (a->kind == FILTER_IDS ? memcmp(a->ids, b->ids, a->count * sizeof *a->ids)
                                  : memcmp(a->edges, b->edges, a->count * sizeof *a->edges)) == 0;
}

bool filter_equals(const Filter *a, const Filter *b) {
    for (; a && b; a = a->next, b = b->next)
        if (a->kind != b->kind || a->count != b->count || !has_same_values(a, b) ||
            !filter_equals(a->parts, b->parts))
            return false;
    return a == b;
}
