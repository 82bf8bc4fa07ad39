// Payloads lie end to end in chunks that grow with the shelf.
#include "server/collections/shelf.h"

#include "compute/base/memory.h"

enum { FIRST_CHUNK_BYTES = 1024, LARGEST_CHUNK_BYTES = 64 << 10 };

struct PayloadChunk {
    PayloadChunk *older;
    size_t first_row, used, size;
    char bytes[];
};

Shelf *shelf_create(const VectorFormat *format, size_t wanted) {
    VectorBlock block;
    if (!block_init(&block, format, wanted))
        return NULL;
    Shelf *shelf =
        memory_resize_for(USE_STORAGE, NULL, sizeof *shelf + block.capacity * sizeof *shelf->rows);
    if (shelf)
        *shelf = (Shelf){1, block, .chunks = NULL};
    else
        block_clear(&block);
    return shelf;
}

static char *make_room(Shelf *shelf, size_t row, size_t size) {
    PayloadChunk *chunk = shelf->chunks;
    if (!chunk || size > chunk->size - chunk->used) {
        size_t usual = chunk ? chunk->size + chunk->size / 4 : FIRST_CHUNK_BYTES;
        size_t bytes = size_max(size, size_min(usual, LARGEST_CHUNK_BYTES));
        if (!(chunk = memory_resize_for(USE_STORAGE, NULL, sizeof *chunk + bytes)))
            return NULL;
        *chunk = (PayloadChunk){shelf->chunks, row, .size = bytes};
        shelf->chunks = chunk;
    }
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

bool shelf_write(Shelf *shelf, const VectorFormat *format, size_t row, const Point *point,
                 float *scratch) {
    size_t size = walk_size(point->payload);
    char *text = make_room(shelf, row, size);
    if (!text)
        return false;
    shelf->rows[row].operation = point->operation;
    shelf->rows[row].payload = (Json){text, mempcpy(text, point->payload.start, size)};
    block_write(&shelf->block, format, row, &point->id, point->vector, scratch);
    return true;
}

Point shelf_read(const Shelf *shelf, const VectorFormat *format, size_t row) {
    return (Point){shelf->block.keys[row], shelf->rows[row].operation,
                   block_vector(&shelf->block, format, row), shelf->rows[row].payload};
}

void shelf_rewind(Shelf *shelf, size_t count) {
    for (PayloadChunk *chunk; (chunk = shelf->chunks) && chunk->first_row >= count;) {
        shelf->chunks = chunk->older;
        memory_free(chunk);
    }
}

typedef struct {
    Buffer terms;
    Term place; // the field and the row
} Gathering;

static bool gather(void *context, Term term) {
    Gathering *gathering = context;
    term |= gathering->place;
    buffer_append(&gathering->terms, &term, sizeof term);
    return !gathering->terms.failed;
}

static ShelfIndex *merge(const ShelfIndex *earlier, Term *added, size_t count, size_t rows) {
    size_t total = earlier->count + count;
    ShelfIndex *index = memory_resize_for(USE_STORAGE, NULL, sizeof *index + total * sizeof(Term));
    if (!index)
        return NULL;
    *index = (ShelfIndex){1, rows, total};
    terms_sort(added, count);
    for (size_t old = 0, fresh = 0; old + fresh < total;) {
        Term *out = &index->terms[old + fresh];
        bool is_old =
            fresh == count || (old < earlier->count && earlier->terms[old] < added[fresh]);
        *out = is_old ? earlier->terms[old++] : added[fresh++];
    }
    return index;
}

ShelfIndex *shelf_index(const Shelf *shelf, size_t rows, const Schema *schema,
                        const ShelfIndex *earlier) {
    static const ShelfIndex EMPTY;
    Gathering gathering = {0};
    earlier = earlier ? earlier : &EMPTY;
    for (size_t field = 0; field < schema->index_count; field++) {
        KeyPath path;
        key_path_parse(schema->indexes[field].key, &path);
        for (size_t row = earlier->rows; row < rows; row++) {
            gathering.place = (Term)field << TERM_FIELD_SHIFT | row;
            terms_visit(shelf->rows[row].payload, &path, gather, &gathering);
        }
    }
    Buffer *added = &gathering.terms;
    ShelfIndex *index =
        added->failed ? NULL
                      : merge(earlier, (Term *)added->bytes, added->size / sizeof(Term), rows);
    buffer_clear(added);
    return index;
}

Bay bay_retain(Bay bay) {
    if (bay.shelf)
        bay.shelf->references++;
    if (bay.index)
        bay.index->references++;
    return bay;
}

void bay_release(Bay bay) {
    if (bay.index && --bay.index->references == 0)
        memory_free(bay.index);
    if (bay.shelf && --bay.shelf->references == 0) {
        shelf_rewind(bay.shelf, 0);
        block_clear(&bay.shelf->block);
        memory_free(bay.shelf);
    }
}
