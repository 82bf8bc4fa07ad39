// Only shelves and their indexes are charged as storage, so that deleting works when that is full.
#include "server/collections/edition.h"

#include "compute/base/memory.h"

enum { SHELVES_AT_ONCE = 16, DEAD_SHARE = 4 };

Edition *edition_retain(Edition *edition) {
    if (edition)
        edition->references++;
    return edition;
}

void edition_release(Edition *edition) {
    if (!edition || --edition->references > 0)
        return;
    for (size_t i = 0; i < edition->set.view_count; i++)
        bay_release(edition->bays[i]);
    locator_release(edition->locator);
    memory_free(edition->set.views);
    memory_free(edition->bays);
    memory_free(edition);
}

Edition *edition_create(const Schema *schema) {
    Edition *edition = memory_alloc(sizeof *edition + schema->format.width * sizeof(float));
    if (edition)
        *edition = (Edition){1, *schema, .set.format = schema->format};
    return edition;
}

static bool make_room(Edition *edition, size_t views) {
    if (edition->room > 0 && views <= edition->room)
        return true;
    size_t room = size_max(views, 2 * edition->room);
    BlockView *more_views = memory_resize(edition->set.views, room * sizeof *more_views);
    if (!more_views)
        return false;
    edition->set.views = more_views;
    Bay *more_bays = memory_resize(edition->bays, room * sizeof *more_bays);
    if (!more_bays)
        return false;
    edition->bays = more_bays;
    edition->room = room;
    return true;
}

Edition *edition_revise(const Edition *base, const Schema *schema) {
    Edition *revision = edition_create(schema);
    if (!revision || !make_room(revision, base->set.view_count + 1)) {
        edition_release(revision);
        return NULL;
    }
    bool keeps_indexes = schema->index_count == base->schema.index_count;
    for (size_t i = 0; i < base->set.view_count; i++) {
        revision->set.views[i] = base->set.views[i];
        revision->bays[i] =
            bay_retain((Bay){base->bays[i].shelf, keeps_indexes ? base->bays[i].index : NULL});
    }
    revision->set.view_count = base->set.view_count;
    revision->operation = base->operation;
    revision->stamp = base->stamp;
    revision->points = base->points;
    revision->payload_bytes = base->payload_bytes;
    revision->locator = locator_retain(base->locator);
    revision->last = base->last;
    return revision;
}

static bool has_free_row(const Edition *edition) {
    const VectorSet *set = &edition->set;
    const BlockView *view = edition->last < set->view_count ? &set->views[edition->last] : NULL;
    return view && view->block && view->count < view->block->capacity;
}

// A small collection gets small shelves, each as large as all before it.
static bool add_shelf(Edition *revision, size_t coming) {
    VectorSet *set = &revision->set;
    size_t at = 0;
    while (at < set->view_count && set->views[at].block)
        at++;
    Shelf *shelf = make_room(revision, at + 1)
                       ? shelf_create(&set->format, size_max(coming, revision->points))
                       : NULL;
    if (!shelf)
        return false;
    revision->bays[at] = (Bay){.shelf = shelf};
    set->views[at] = (BlockView){.block = &shelf->block};
    set->view_count = size_max(set->view_count, at + 1);
    revision->last = at;
    return true;
}

static bool renew_locator(Edition *revision) {
    Locator *locator = locator_create(&revision->set, revision->points + 1);
    if (locator) {
        locator_release(revision->locator);
        revision->locator = locator;
    }
    return locator;
}

bool edition_remove(Edition *revision, const RowKey *id) {
    Hit place;
    if (!edition_find(revision, id, &place))
        return false;
    mask_remove(&revision->set.views[place.view].live, place.row);
    revision->points--;
    revision->payload_bytes -= walk_size(edition_read(revision, place).payload);
    return true;
}

bool edition_put(Edition *revision, const Point *point, size_t coming) {
    edition_remove(revision, &point->id);
    if ((locator_is_worn(revision->locator, revision->points) && !renew_locator(revision)) ||
        (!has_free_row(revision) && !add_shelf(revision, coming)))
        return false;
    BlockView *view = &revision->set.views[revision->last];
    Hit place = {0, (uint32_t)revision->last, (uint32_t)view->count};
    if (!shelf_write(revision->bays[place.view].shelf, &revision->set.format, place.row, point,
                     revision->scratch))
        return false;
    mask_add(&view->live, view->count++);
    locator_add(revision->locator, &point->id, place);
    revision->points++;
    revision->payload_bytes += walk_size(point->payload);
    return true;
}

static bool update_index(Bay *bay, size_t rows, const Schema *schema) {
    if (!bay->shelf || schema->index_count == 0 || (bay->index && bay->index->rows == rows))
        return true;
    ShelfIndex *index = shelf_index(bay->shelf, rows, schema, bay->index);
    bay_release((Bay){.index = bay->index});
    bay->index = index;
    return index;
}

bool edition_finish(Edition *revision) {
    VectorSet *set = &revision->set;
    for (size_t i = 0; i < set->view_count; i++) {
        if (mask_next(&set->views[i].live, 0) == MAX_BLOCK_ROWS) {
            bay_release(revision->bays[i]);
            revision->bays[i] = (Bay){0};
            set->views[i] = (BlockView){0};
        }
        if (!update_index(&revision->bays[i], set->views[i].count, &revision->schema))
            return false;
    }
    while (set->view_count > 0 && !set->views[set->view_count - 1].block)
        set->view_count--;
    // The old one still finds every point, should there be no room for a smaller one.
    if (locator_is_worn(revision->locator, revision->points))
        renew_locator(revision);
    return true;
}

void edition_abandon(Edition *revision, const Edition *base) {
    if (base && has_free_row(base))
        shelf_rewind(base->bays[base->last].shelf, base->set.views[base->last].count);
    edition_release(revision);
}

static bool is_wasteful(const Edition *edition, size_t at) {
    const BlockView *view = &edition->set.views[at];
    return view->block && (at != edition->last || !has_free_row(edition)) &&
           (view->count - mask_count(&view->live)) * DEAD_SHARE >= view->count;
}

static bool empty_shelf(Edition *revision, const Edition *base, uint32_t view) {
    FOR_EACH_ROW (row, &base->set.views[view].live) {
        Point point = edition_read(base, (Hit){0, view, (uint32_t)row});
        if (!edition_put(revision, &point, 1))
            return false;
    }
    return true;
}

Edition *edition_compact(const Edition *base) {
    Edition *revision = NULL;
    bool done = true;
    for (uint32_t view = 0, left = SHELVES_AT_ONCE; done && left && view < base->set.view_count;
         view++) {
        if (!is_wasteful(base, view))
            continue;
        revision = revision ? revision : edition_revise(base, &base->schema);
        done = revision && empty_shelf(revision, base, view);
        left--;
    }
    if (revision && done && edition_finish(revision))
        return revision;
    edition_abandon(revision, base);
    return NULL;
}
