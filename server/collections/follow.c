// A collection catches up by what the ledger has past its edition. If that edition is not in the
// ledger's history, as after a failover that lost commits, it is loaded anew beside the old one.
#include <stdlib.h>

#include "compute/base/budget.h"
#include "compute/base/clock.h"
#include "server/collections/replica.h"

// Trying again to load what does not fit takes no more than this share of the time.
enum { RETRY_SHARE = 10 };

typedef struct {
    Replica *replica;
    const LedgerHead *head;
    Edition *revision;
    Error *error;
} Loading;

static void take_deletion(void *revision, const RowKey *id) {
    edition_remove(revision, id);
}

static bool take_point(void *context, const Point *point) {
    const Loading *loading = context;
    Edition *revision = loading->revision;
    size_t coming = loading->head->points - size_min(revision->points, loading->head->points);
    if (*loading->replica->ledger.stop)
        return fail(loading->error, ERROR_STOPPING, NULL, "the server is stopping");
    if (!point)
        return fail(loading->error, ERROR_DAMAGED, NULL, "a point does not match its checksum");
    return edition_put(revision, point, coming) || fail_out_of_memory(loading->error);
}

// From `base`, or from nothing. NULL without an error if the ledger does not lead on from the base.
static Edition *load(Replica *replica, const LedgerHead *head, const Schema *schema,
                     const Edition *base, Error *error) {
    Ledger *ledger = &replica->ledger;
    LedgerHead since = *head;
    since.operation = base ? base->operation : 0;
    since.stamp = base ? base->stamp : 0;
    Edition *revision = base ? edition_revise(base, schema) : edition_create(schema);
    if (!revision) {
        error_set_out_of_memory(error);
        return NULL;
    }
    bool leads_on = !base || ledger_read_deletions(ledger, &since, take_deletion, revision);
    if (leads_on)
        ledger_read_points(ledger, &since, vector_bytes(&schema->format), take_point,
                           &(Loading){replica, head, revision, error});
    bool is_read = leads_on && !error->code && !ledger_has_failed(ledger);
    if (is_read && revision->points != head->points)
        error_set(error, ERROR_DAMAGED, NULL, "it has %zu points, but should have %zu",
                  revision->points, head->points);
    else if (is_read && !edition_finish(revision))
        error_set_out_of_memory(error);
    if (!is_read || error->code) {
        edition_abandon(revision, base);
        return NULL;
    }
    revision->operation = head->operation;
    revision->stamp = head->stamp;
    return revision;
}

// A base that only lacked memory for a few more points is kept for the next try.
static void note_failure(Replica *replica, const LedgerHead *head, uint64_t start, bool keeps_base,
                         Error *error) {
    bool is_shortage = error_is_shortage(error);
    error_set(error, ERROR_DAMAGED, NULL, "the collection \"%.100s\" could not be loaded: %s",
              head->name, error->message);
    RosterEntry *entry = roster_find(&replica->roster, head->name);
    if (!entry->failure.code && !*replica->ledger.stop)
        LOG(replica->ledger.log, LOG_ERROR, "not_loaded", {"collection", .text = head->name},
            {"error", .text = error->message});
    entry->failed_stamp = head->stamp;
    entry->retry_at = clock_now() + NS_PER_S + (clock_now() - start) * RETRY_SHARE;
    if (!is_shortage && !replica->ledger.url)
        entry->retry_at = NEVER;
    roster_fail(&replica->roster, head->name, error, keeps_base && is_shortage);
}

bool replica_catch_up(Replica *replica, const LedgerHead *head, Error *error) {
    if (!roster_reserve(&replica->roster, head->name))
        return fail_out_of_memory(error);
    const RosterEntry *entry = roster_find(&replica->roster, head->name);
    const Edition *base = entry->edition;
    uint64_t start = clock_now();
    if (base && base->stamp == head->stamp && !entry->failure.code)
        return true;
    bool is_new_chance = entry->retry_at == NEVER && entry->failed_stamp != head->stamp;
    if (entry->failure.code && start < entry->retry_at && !is_new_chance) {
        *error = entry->failure;
        return false;
    }
    Schema schema;
    Edition *edition = NULL;
    *error = (Error){0};
    if (schema_load(head->schema.start, walk_size(head->schema), &schema, error) && base)
        edition = load(replica, head, &schema, base, error);
    bool starts_anew = !edition && !error->code && !ledger_has_failed(&replica->ledger);
    if (starts_anew)
        edition = load(replica, head, &schema, NULL, error);
    if (error->code)
        note_failure(replica, head, start, !starts_anew, error);
    if (!edition)
        return false;
    roster_publish(&replica->roster, head->name, edition);
    if (starts_anew)
        LOG(replica->ledger.log, LOG_INFO, "loaded", {"collection", .text = head->name},
            {"points", .number = (double)head->points});
    return true;
}

void replica_compact(Replica *replica, const char *name) {
    const RosterEntry *entry = roster_find(&replica->roster, name);
    Edition *edition;
    while (entry && entry->edition && !entry->failure.code && !*replica->ledger.stop &&
           (edition = edition_compact(entry->edition)))
        roster_publish(&replica->roster, name, edition);
    budget_take_shortfall();
}

typedef struct {
    Buffer heads;
    Pool schemas;
} Survey;

static bool note_head(void *context, const LedgerHead *head) {
    Survey *survey = context;
    LedgerHead copy = *head;
    char *schema = pool_alloc(&survey->schemas, walk_size(head->schema));
    if (schema)
        copy.schema = (Json){schema, mempcpy(schema, head->schema.start, walk_size(head->schema))};
    survey->heads.failed |= !schema;
    buffer_append(&survey->heads, &copy, sizeof copy);
    return !survey->heads.failed;
}

static int compare_names(const void *a, const void *b) {
    _Static_assert(offsetof(LedgerHead, name) == 0, "a head starts with its name");
    return strcmp(a, b);
}

static void remove_dropped(Roster *roster, LedgerHead *heads, size_t count) {
    if (count > 0)
        qsort(heads, count, sizeof *heads, compare_names);
    for (size_t i = roster->count; i-- > 0;)
        if (count == 0 ||
            !bsearch(roster->entries[i].name, heads, count, sizeof *heads, compare_names))
            roster_remove(roster, roster->entries[i].name);
}

static bool is_behind(const Roster *roster, const LedgerHead *head) {
    const RosterEntry *entry = roster_find(roster, head->name);
    return !entry || !entry->edition || entry->edition->stamp != head->stamp;
}

// False if a collection has neither caught up nor been marked as failed.
static bool follow_heads(Replica *replica, LedgerHead *heads, size_t count, Error *error) {
    remove_dropped(&replica->roster, heads, count);
    for (size_t i = 0; i < count && !ledger_has_failed(&replica->ledger); i++) {
        bool was_behind = is_behind(&replica->roster, &heads[i]);
        if (replica_catch_up(replica, &heads[i], error) && was_behind)
            replica_compact(replica, heads[i].name);
        if (!roster_find(&replica->roster, heads[i].name))
            return false;
    }
    return true;
}

bool replica_follow(Replica *replica, Error *error) {
    if (!replica_has_ledger(replica))
        return true;
    Survey survey = {.heads.is_report = true};
    ledger_begin(&replica->ledger, LEDGER_READ);
    ledger_read_heads(&replica->ledger, note_head, &survey);
    bool done = (!survey.heads.failed || fail_out_of_memory(error)) &&
                !ledger_has_failed(&replica->ledger) &&
                follow_heads(replica, (LedgerHead *)survey.heads.bytes,
                             survey.heads.size / sizeof(LedgerHead), error);
    buffer_clear(&survey.heads);
    pool_free(&survey.schemas);
    return ledger_end(&replica->ledger, false, error) && done;
}
