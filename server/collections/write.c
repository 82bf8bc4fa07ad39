// A write locks its collection in the ledger, and catches up. It then makes each change twice, in a
// revision and in the ledger. The revision is served only once the ledger has committed.
#include <time.h>

#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "server/collections/filtering.h"
#include "server/collections/replica.h"
#include "server/collections/stamp.h"

typedef struct {
    Replica *replica;
    const QdrantRequest *request;
    LedgerHead head; // as it was found, and then as it will be
    bool exists;
    Edition *base, *revision;
    Buffer schema, deleted, scratch;
    Error *error;
} Writing;

bool collection_refuse_unknown(const char *name, Error *error) {
    return fail(error, ERROR_NOT_FOUND, NULL,
                "the collection \"%.255s\" is not found; GET /collections lists those there are",
                name);
}

static bool put(Writing *writing, Point point, size_t coming) {
    Ledger *ledger = &writing->replica->ledger;
    point.operation = writing->head.operation;
    if (!edition_put(writing->revision, &point, coming))
        return fail_out_of_memory(writing->error);
    ledger_put_point(ledger, writing->head.name, &point, vector_bytes(&writing->base->set.format));
    return !ledger_has_failed(ledger);
}

static bool upsert(Writing *writing) {
    const QdrantRequest *request = writing->request;
    const Schema *schema = &writing->base->schema;
    void *vector = buffer_reserve(&writing->scratch, vector_bytes(&schema->format));
    for (size_t i = 0; vector && i < request->count; i++)
        if (!qdrant_take_vector(request, i, schema, schema->format.dtype, vector, writing->error) ||
            !put(writing, (Point){request->ids[i], 0, vector, request->payloads[i]},
                 request->count - i))
            return false;
    return vector || fail_out_of_memory(writing->error);
}

static bool edit_payload(Writing *writing, Point point) {
    const QdrantRequest *request = writing->request;
    Buffer *text = &writing->scratch;
    text->size = 0;
    if (request->verb == QDRANT_SET_PAYLOAD)
        payloads_merge(text, point.payload, &request->patched, request->patch);
    else if (request->verb == QDRANT_DELETE_PAYLOAD)
        payloads_select(text, point.payload, &request->deleted);
    else
        walk_append(text, request->patch);
    if (text->failed)
        return fail_out_of_memory(writing->error);
    if (text->size > MAX_PAYLOAD_BYTES)
        return fail(writing->error, ERROR_TOO_LARGE, "payload",
                    "the payload of point %s would be over the limit of %d bytes",
                    id_text(&point.id).text, MAX_PAYLOAD_BYTES);
    Json before = point.payload;
    point.payload = (Json){text->bytes, text->bytes + text->size};
    return walk_equal(before, point.payload) || put(writing, point, 1);
}

static bool edit(Writing *writing, Hit place) {
    Point point = edition_read(writing->base, place);
    if (writing->request->verb != QDRANT_DELETE)
        return edit_payload(writing, point);
    if (edition_remove(writing->revision, &point.id))
        ledger_delete_point(&writing->replica->ledger, writing->head.name, &point.id,
                            &writing->deleted);
    return true;
}

static bool edit_by_ids(Writing *writing) {
    const QdrantRequest *request = writing->request;
    for (const RowKey *id = request->ids; id < request->ids + request->count; id++) {
        Hit place;
        bool is_there = edition_find(writing->base, id, &place);
        if (!is_there && request->verb != QDRANT_DELETE)
            return fail(writing->error, ERROR_NOT_FOUND, "points",
                        "the point %s is not found, so no payload was changed", id_text(id).text);
        if (is_there && !edit(writing, place))
            return false;
    }
    return true;
}

static bool edit_by_filter(Writing *writing) {
    RowMask *masks = filtering_find(writing->base, writing->request->filter);
    bool done = masks || fail_out_of_memory(writing->error);
    for (uint32_t view = 0; done && view < writing->base->set.view_count; view++)
        FOR_EACH_ROW (row, &masks[view])
            done = done && edit(writing, (Hit){0, view, (uint32_t)row});
    memory_free(masks);
    return done;
}

// The time in microseconds, unless that is not past the last number. So a write after a failover
// has a higher number than those that were lost, and min_operation never takes one for the other.
static void number_operation(LedgerHead *head) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t time = ((uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec) / NS_PER_US;
    head->operation = time > head->operation ? time : head->operation + 1;
    head->stamp = stamp_draw();
}

static bool revise(Writing *writing) {
    const QdrantRequest *request = writing->request;
    Replica *replica = writing->replica;
    if (!writing->exists)
        return collection_refuse_unknown(writing->head.name, writing->error);
    if (replica_has_ledger(replica) && !replica_catch_up(replica, &writing->head, writing->error))
        return false;
    writing->base = roster_find(&replica->roster, writing->head.name)->edition;
    Schema schema = writing->base->schema;
    if (request->index && !schema_add_index(&schema, request->index, writing->error))
        return false;
    if (!(writing->revision = edition_revise(writing->base, &schema)))
        return fail_out_of_memory(writing->error);
    number_operation(&writing->head);
    bool done = request->index || (request->verb == QDRANT_UPSERT ? upsert
                                   : request->filter              ? edit_by_filter
                                                                  : edit_by_ids)(writing);
    if (done && (writing->deleted.failed || !edition_finish(writing->revision)))
        return fail_out_of_memory(writing->error);
    if (done)
        ledger_log(&replica->ledger, &writing->head, writing->base->stamp, &writing->deleted);
    return done;
}

static bool create_or_drop(Writing *writing) {
    const Schema *schema = writing->request->schema;
    if (schema && writing->exists)
        return fail(writing->error, ERROR_IN_USE, NULL,
                    "the collection \"%.255s\" already exists; delete it first",
                    writing->head.name);
    if (schema && !(budget_check_room(sizeof(Edition), USE_STORAGE) &&
                    (writing->revision = edition_create(schema)) &&
                    roster_reserve(&writing->replica->roster, writing->head.name)))
        return fail_out_of_memory(writing->error);
    number_operation(&writing->head);
    ledger_erase(&writing->replica->ledger, &writing->head);
    return true;
}

static bool conclude(Writing *writing) {
    LedgerHead *head = &writing->head;
    Edition *revision = writing->revision;
    Buffer *schema = &writing->schema;
    schema->size = head->points = 0;
    if (revision) {
        revision->operation = head->operation;
        revision->stamp = head->stamp;
        head->points = revision->points;
        schema_save(schema, &revision->schema);
    }
    if (!buffer_reserve(schema, 0))
        return fail_out_of_memory(writing->error);
    head->schema = (Json){schema->bytes, schema->bytes + schema->size};
    ledger_put_head(&writing->replica->ledger, head);
    return true;
}

static bool note_head(void *context, const LedgerHead *head) {
    Writing *writing = context;
    writing->head = *head;
    writing->exists = walk_size(head->schema) > 0;
    walk_append(&writing->schema, head->schema);
    if (!writing->schema.failed)
        writing->head.schema =
            (Json){writing->schema.bytes, writing->schema.bytes + writing->schema.size};
    return true;
}

static bool lock(Writing *writing, const char *name) {
    Replica *replica = writing->replica;
    const RosterEntry *entry = roster_find(&replica->roster, name);
    stpcpy(writing->head.name, name);
    if (!replica_has_ledger(replica) && roster_shows(entry)) {
        writing->exists = true;
        writing->head.operation = entry->edition->operation;
    }
    ledger_begin(&replica->ledger, writing->request->schema ? LEDGER_CREATE : LEDGER_WRITE);
    ledger_lock_head(&replica->ledger, name, note_head, writing);
    return !ledger_has_failed(&replica->ledger) &&
           (!writing->schema.failed || fail_out_of_memory(writing->error));
}

bool replica_write(Replica *replica, const char *name, const QdrantRequest *request,
                   uint64_t *operation, Error *error) {
    Writing writing = {replica, request, .error = error};
    bool drops = request->verb == QDRANT_DROP;
    bool done = lock(&writing, name);
    bool is_moot = drops && !writing.exists;
    done = done && (is_moot || ((drops || request->schema ? create_or_drop : revise)(&writing) &&
                                conclude(&writing)));
    done = ledger_end(&replica->ledger, done && !is_moot, error) && done;
    *operation = is_moot ? 0 : writing.head.operation;
    buffer_clear(&writing.schema);
    buffer_clear(&writing.deleted);
    buffer_clear(&writing.scratch);
    if (!done) {
        edition_abandon(writing.revision, writing.base);
        error_blame_storage(error);
    } else if (drops) {
        roster_remove(&replica->roster, name);
    } else {
        roster_publish(&replica->roster, name, writing.revision);
    }
    return done;
}
