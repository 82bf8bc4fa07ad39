// Open addressing with linear probes. A cell is 0, or 1 more than a row's number in the whole set.
#include "server/collections/locator.h"

#include <string.h>

#include "compute/base/memory.h"
#include "server/collections/stamp.h"
#include "server/store/checksum.h"

enum { LEAST_CELLS = 64, MOST_CELLS_PER_POINT = 16, PROBES_PER_CELL = 16 };

struct Locator {
    atomic_size_t references;
    uint64_t seed;
    size_t size;         // a power of two
    size_t used, probes; // an id that is written often leaves a long run of cells
    _Atomic uint32_t cells[];
};

static size_t first_cell(const Locator *locator, const RowKey *id) {
    return checksum_add(locator->seed, id, sizeof *id) & (locator->size - 1);
}

static uint32_t read_cell(const Locator *locator, size_t at) {
    return atomic_load_explicit(&locator->cells[at], memory_order_relaxed);
}

void locator_add(Locator *locator, const RowKey *id, Hit place) {
    size_t at = first_cell(locator, id);
    for (; read_cell(locator, at); at = (at + 1) & (locator->size - 1))
        locator->probes++;
    locator->used++;
    atomic_store_explicit(&locator->cells[at], place.view * MAX_BLOCK_ROWS + place.row + 1,
                          memory_order_relaxed);
}

Locator *locator_create(const VectorSet *set, size_t points) {
    size_t size = LEAST_CELLS;
    while (size < 2 * points)
        size *= 2;
    Locator *locator =
        memory_resize_for(USE_STORAGE, NULL, sizeof *locator + size * sizeof(uint32_t));
    if (!locator)
        return NULL;
    *locator = (Locator){1, stamp_draw(), .size = size};
    memset((void *)locator->cells, 0, size * sizeof(uint32_t));
    for (uint32_t view = 0; view < set->view_count; view++)
        FOR_EACH_ROW (row, &set->views[view].live)
            locator_add(locator, &set->views[view].block->keys[row], (Hit){0, view, (uint32_t)row});
    return locator;
}

Locator *locator_retain(Locator *locator) {
    if (locator)
        locator->references++;
    return locator;
}

void locator_release(Locator *locator) {
    if (locator && --locator->references == 0)
        memory_free(locator);
}

bool locator_find(const Locator *locator, const VectorSet *set, const RowKey *id, Hit *place) {
    uint32_t cell;
    for (size_t at = locator ? first_cell(locator, id) : 0;
         locator && (cell = read_cell(locator, at)); at = (at + 1) & (locator->size - 1)) {
        *place = (Hit){0, (cell - 1) / MAX_BLOCK_ROWS, (cell - 1) % MAX_BLOCK_ROWS};
        const BlockView *view = place->view < set->view_count ? &set->views[place->view] : NULL;
        if (view && mask_has(&view->live, place->row) &&
            row_key_compare(&view->block->keys[place->row], id) == 0)
            return true;
    }
    return false;
}

bool locator_is_worn(const Locator *locator, size_t points) {
    return !locator || locator->used >= locator->size / 3 * 2 ||
           locator->probes > locator->size * PROBES_PER_CELL ||
           locator->size > LEAST_CELLS + points * MOST_CELLS_PER_POINT;
}
