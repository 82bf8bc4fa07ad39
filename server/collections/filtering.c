// Each part of a filter narrows the masks. Parts that need no payloads go first, so that the others
// read only those of the rows that are left.
#include "server/collections/filtering.h"

#include "compute/base/memory.h"
#include "compute/base/pace.h"

static const double INDEXED_ROWS_PER_US = 4000, IDS_PER_US = 10;
static const double PAYLOADS_PER_US = 10, PAYLOAD_BYTES_PER_US = 1000;

static bool is_indexed(const Edition *edition, const Filter *filter) {
    return schema_find_index(&edition->schema, filter->path.text) < edition->schema.index_count;
}

static bool reads_payloads(const Edition *edition, const Filter *filter) {
    for (const Filter *part = filter->parts; part; part = part->next)
        if (reads_payloads(edition, part))
            return true;
    return filter->kind == FILTER_TERMS && !is_indexed(edition, filter);
}

double filtering_cost(const Edition *edition, const Filter *filter) {
    if (!filter)
        return 0;
    double points = (double)edition->points, cost = (double)filter->count / IDS_PER_US;
    for (const Filter *part = filter->parts; part; part = part->next)
        cost += filtering_cost(edition, part);
    if (filter->kind == FILTER_TERMS && !is_indexed(edition, filter))
        return cost + points / PAYLOADS_PER_US +
               (double)edition->payload_bytes / PAYLOAD_BYTES_PER_US;
    return cost + (filter->parts ? 0 : points / INDEXED_ROWS_PER_US);
}

static size_t edges_up_to(const Filter *filter, Term term) {
    return terms_below(filter->edges, filter->count, term + 1);
}

static bool fails(void *filter, Term term) {
    return edges_up_to(filter, term) % 2 == 0;
}

static void read_payloads(const Shelf *shelf, const Filter *filter, RowMask *mask) {
    FOR_EACH_ROW (row, mask)
        if (terms_visit(shelf->rows[row].payload, &filter->path, fails, (void *)filter))
            mask_remove(mask, row);
}

// It leaps from each edge to the next term, and from there to the next edge.
static void look_up(const ShelfIndex *index, Term field, const Filter *filter, RowMask *mask) {
    const Term *at = index->terms, *end = at + index->count;
    RowMask found = {0};
    for (size_t edge = 0; edge < filter->count;) {
        const Term *next = at + terms_below(at, (size_t)(end - at), field + filter->edges[edge]);
        for (; edge % 2 && at < next; at++)
            mask_add(&found, (uint16_t)*at);
        at = next;
        edge = at < end ? edges_up_to(filter, *at - field) : filter->count;
    }
    for (size_t i = 0; i < MASK_WORDS; i++)
        mask->words[i] &= found.words[i];
}

static bool narrow_by_terms(const Edition *edition, const Filter *filter, RowMask *masks) {
    size_t field = schema_find_index(&edition->schema, filter->path.text);
    for (size_t view = 0; view < edition->set.view_count; view++) {
        const Bay *bay = &edition->bays[view];
        if (mask_next(&masks[view], 0) == MAX_BLOCK_ROWS)
            continue;
        if (field < edition->schema.index_count)
            look_up(bay->index, (Term)field << TERM_FIELD_SHIFT, filter, &masks[view]);
        else
            read_payloads(bay->shelf, filter, &masks[view]);
        if (!pace())
            return false;
    }
    return true;
}

static bool narrow(const Edition *edition, const Filter *filter, RowMask *masks);

static void take_away(const Edition *edition, RowMask *masks, const RowMask *others) {
    for (size_t view = 0; view < edition->set.view_count; view++)
        masks[view] = mask_without(masks[view], &others[view]);
}

static RowMask *copy_masks(const Edition *edition, const RowMask *masks) {
    size_t bytes = edition->set.view_count * sizeof *masks;
    RowMask *copy = memory_alloc(bytes);
    return copy ? memcpy(copy, masks, bytes) : NULL;
}

static bool exclude(const Edition *edition, const Filter *filter, RowMask *masks) {
    RowMask *passed = copy_masks(edition, masks);
    bool done = passed && narrow(edition, filter, passed);
    if (done)
        take_away(edition, masks, passed);
    memory_free(passed);
    return done;
}

static bool narrow_by_parts(const Edition *edition, const Filter *filter, RowMask *masks) {
    for (int is_dear = 0; is_dear < 2; is_dear++)
        for (const Filter *part = filter->parts; part; part = part->next)
            if (reads_payloads(edition, part) == is_dear &&
                !(filter->kind == FILTER_ALL ? narrow : exclude)(edition, part, masks))
                return false;
    return true;
}

static bool exclude_ids(const Edition *edition, const Filter *filter, RowMask *masks) {
    for (size_t i = 0; i < filter->count; i++) {
        Hit place;
        if (edition_find(edition, &filter->ids[i], &place))
            mask_remove(&masks[place.view], place.row);
        if (!pace_at(i))
            return false;
    }
    return true;
}

static bool narrow(const Edition *edition, const Filter *filter, RowMask *masks) {
    if (filter->kind == FILTER_TERMS)
        return narrow_by_terms(edition, filter, masks);
    if (filter->kind == FILTER_ALL || filter->kind == FILTER_NONE)
        return narrow_by_parts(edition, filter, masks);
    // What passes any of them is what does not fail them all.
    RowMask *failed = copy_masks(edition, masks);
    bool done = failed && (filter->kind == FILTER_IDS ? exclude_ids
                                                      : narrow_by_parts)(edition, filter, failed);
    if (done)
        take_away(edition, masks, failed);
    memory_free(failed);
    return done;
}

RowMask *filtering_find(const Edition *edition, const Filter *filter) {
    RowMask *masks = memory_alloc(edition->set.view_count * sizeof *masks);
    for (size_t view = 0; masks && view < edition->set.view_count; view++)
        masks[view] = edition->set.views[view].live;
    if (!masks || !filter || narrow(edition, filter, masks))
        return masks;
    memory_free(masks);
    return NULL;
}
