// The keeper: a thread that takes turns between following the ledger and making one write.
#include "server/collections/collections.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "compute/base/clock.h"
#include "server/collections/replica.h"

// A notification can be lost with its connection, so the database is polled too.
static const uint64_t POLL_NS = NS_PER_S, RECONNECT_NS = 250 * NS_PER_MS;

typedef STAILQ_HEAD(, CollectionTask) Tasks;

struct Collections {
    Replica replica;
    pthread_t keeper;
    int bell;
    atomic_bool stopping, is_reload_wanted;

    // Under the roster's mutex.
    Tasks writes, waits;
    Error outage;        // why the ledger could not be read at the last try
    bool is_loaded;      // it could once
    uint64_t current_at; // the replica has all that was committed before this time
};

static void lock(Collections *collections) {
    pthread_mutex_lock(&collections->replica.roster.mutex);
}

static void unlock(Collections *collections) {
    pthread_mutex_unlock(&collections->replica.roster.mutex);
}

// The keeper

static void finish_tasks(Tasks *tasks, const Error *error) {
    for (CollectionTask *task; (task = STAILQ_FIRST(tasks));) {
        STAILQ_REMOVE_HEAD(tasks, link);
        *task->error = *error;
        task->on_done(task);
    }
}

// Returns when the next round is due.
static uint64_t follow(Collections *collections, Tasks *waits) {
    Replica *replica = &collections->replica;
    uint64_t start = clock_now();
    Error error = {0};
    // A connection that has broken unnoticed is no outage yet.
    bool was_connected = ledger_socket(&replica->ledger) >= 0;
    bool followed = replica_follow(replica, &error) ||
                    (was_connected && !collections->stopping && replica_follow(replica, &error));
    lock(collections);
    collections->outage = error = followed ? (Error){0} : error;
    collections->is_loaded |= followed;
    collections->current_at = followed ? start : collections->current_at;
    if (!followed)
        STAILQ_CONCAT(waits, &collections->writes);
    unlock(collections);
    finish_tasks(waits, &error);
    if (!followed)
        return clock_now() + (replica->ledger.url ? RECONNECT_NS : POLL_NS);
    bool polls = replica->ledger.url || collections_count_damaged(collections) > 0;
    return polls ? clock_now() + POLL_NS : NEVER;
}

// The file may have been replaced, so it is opened anew.
static void forget_failures(Replica *replica) {
    if (!replica->ledger.url)
        ledger_close(&replica->ledger);
    for (size_t i = 0; i < replica->roster.count; i++)
        replica->roster.entries[i].retry_at = 0;
}

// False if the ledger has failed.
static bool make_write(Collections *collections, CollectionTask *task) {
    char name[LABEL_SIZE];
    stpcpy(name, task->name);
    bool done =
        replica_write(&collections->replica, name, task->request, &task->operation, task->error);
    bool is_in_doubt =
        task->error->code == ERROR_DATABASE_UNAVAILABLE || task->error->code == ERROR_DAMAGED;
    task->on_done(task);
    if (done)
        replica_compact(&collections->replica, name);
    return !is_in_doubt;
}

static void sleep_until(Collections *collections, uint64_t time) {
    struct pollfd sources[] = {{collections->bell, .events = POLLIN},
                               {ledger_socket(&collections->replica.ledger), .events = POLLIN}};
    uint64_t now = clock_now();
    poll(sources, COUNT_OF(sources),
         time == NEVER ? -1 : (int)ceil_div(time - size_min(now, time), NS_PER_MS));
    eventfd_read(collections->bell, &(eventfd_t){0});
}

static void *keep(void *argument) {
    Collections *collections = argument;
    for (uint64_t due = 0; !collections->stopping;) {
        Tasks waits = STAILQ_HEAD_INITIALIZER(waits);
        lock(collections);
        STAILQ_CONCAT(&waits, &collections->waits);
        unlock(collections);
        bool reloads = atomic_exchange(&collections->is_reload_wanted, false);
        if (reloads)
            forget_failures(&collections->replica);
        bool follows = ledger_has_news(&collections->replica.ledger) || reloads ||
                       !STAILQ_EMPTY(&waits) || clock_now() >= due;
        if (follows)
            due = follow(collections, &waits);

        lock(collections);
        CollectionTask *write = STAILQ_FIRST(&collections->writes);
        if (write)
            STAILQ_REMOVE_HEAD(&collections->writes, link);
        unlock(collections);
        if (write && !make_write(collections, write))
            due = 0;
        // Work may have read a notification off the socket, so only an idle turn sleeps.
        if (!write && !follows)
            sleep_until(collections, due);
    }
    return NULL;
}

// Any thread

void collections_submit(Collections *collections, CollectionTask *task) {
    lock(collections);
    bool is_refused = collections->outage.code;
    if (is_refused)
        *task->error = collections->outage;
    else
        STAILQ_INSERT_TAIL(task->request ? &collections->writes : &collections->waits, task, link);
    unlock(collections);
    if (is_refused)
        task->on_done(task);
    else
        eventfd_write(collections->bell, 1);
}

void collections_reload(Collections *collections) {
    collections->is_reload_wanted = true;
    eventfd_write(collections->bell, 1);
}

bool collections_are_shared(const Collections *collections) {
    return collections->replica.ledger.url;
}

Edition *collections_find(Collections *collections, const char *name, Error *error) {
    Edition *edition = NULL;
    lock(collections);
    const RosterEntry *entry = roster_find(&collections->replica.roster, name);
    if (!roster_shows(entry))
        collection_refuse_unknown(name, error);
    else if (entry->failure.code)
        *error = entry->failure;
    else
        edition = edition_retain(entry->edition);
    unlock(collections);
    return edition;
}

bool collections_has(Collections *collections, const char *name) {
    lock(collections);
    bool has = roster_shows(roster_find(&collections->replica.roster, name));
    unlock(collections);
    return has;
}

void collections_list(Collections *collections, Buffer *out) {
    const Roster *roster = &collections->replica.roster;
    buffer_append_text(out, "{\"collections\":[");
    lock(collections);
    for (size_t i = 0, listed = 0; i < roster->count; i++) {
        if (!roster_shows(&roster->entries[i]))
            continue;
        buffer_append_text(out, listed++ ? "," : "");
        buffer_open_named(out, roster->entries[i].name);
        buffer_append_text(out, "}");
    }
    unlock(collections);
    buffer_append_text(out, "]}");
}

bool collections_check_loaded(Collections *collections, Error *error) {
    lock(collections);
    bool is_loaded = collections->is_loaded;
    if (!is_loaded && collections->outage.code)
        *error = collections->outage;
    else if (!is_loaded)
        error_set(error, ERROR_LOADING, NULL, "the server is loading its collections; try again");
    unlock(collections);
    return is_loaded;
}

bool collections_check_ready(Collections *collections, bool accepts_damage, Error *error) {
    const Roster *roster = &collections->replica.roster;
    Error found = {0};
    collections_check_loaded(collections, &found);
    lock(collections);
    for (size_t i = 0; !found.code && i < roster->count; i++)
        if (roster->entries[i].failure.code)
            found = roster->entries[i].failure;
    unlock(collections);
    if (!found.code || (found.code == ERROR_DAMAGED && accepts_damage))
        return true;
    *error = found;
    return false;
}

size_t collections_count_damaged(Collections *collections) {
    const Roster *roster = &collections->replica.roster;
    lock(collections);
    size_t count = collections->outage.code && !collections_are_shared(collections);
    for (size_t i = 0; i < roster->count; i++)
        count += roster->entries[i].failure.code != ERROR_NONE;
    unlock(collections);
    return count;
}

// A name holds nothing that a label would have to escape.
void collections_write_metrics(Collections *collections, Buffer *out) {
    const Roster *roster = &collections->replica.roster;
    bool is_shared = collections_are_shared(collections);
    lock(collections);
    family_write(out, "gemmd_collection_points", "gauge", "Points of each collection.");
    for (size_t i = 0; i < roster->count; i++)
        if (roster->entries[i].edition)
            buffer_printf(out, "gemmd_collection_points{collection=\"%s\"} %zu\n",
                          roster->entries[i].name, roster->entries[i].edition->points);
    family_write(out, "gemmd_database_lag_seconds", "gauge",
                 "Time since this replica last had every write of --database; 0 without one.");
    buffer_printf(out, "gemmd_database_lag_seconds %.3f\n",
                  is_shared ? as_seconds(clock_now() - collections->current_at) : 0);
    unlock(collections);
}

// Starting and stopping

static bool init(Collections *collections, const Config *config, const Log *log, Error *error) {
    *collections = (Collections){
        {{config->database, .read_only = config->read_only, log, &collections->stopping},
         {.mutex = PTHREAD_MUTEX_INITIALIZER}},
        .current_at = clock_now()};
    STAILQ_INIT(&collections->writes);
    STAILQ_INIT(&collections->waits);
    char **path = &collections->replica.ledger.path;
    if (config->database)
        return postgres_check_url(config->database, error);
    // SQLite would take a path that starts with "file:" for a URI.
    if (config->data_dir && asprintf(path, "%s%s/collections.sqlite",
                                     *config->data_dir == '/' ? "" : "./", config->data_dir) < 0)
        return fail_out_of_memory(error);
    collections->is_loaded = !*path || access(*path, F_OK) != 0;
    return true;
}

static void clear(Collections *collections) {
    ledger_close(&collections->replica.ledger);
    free(collections->replica.ledger.path);
    roster_clear(&collections->replica.roster);
}

Collections *collections_create(const Config *config, const Log *log, Subjects *subjects,
                                Error *error) {
    Collections *collections = malloc(sizeof *collections);
    if (!(collections || fail_out_of_memory(error)) || !init(collections, config, log, error)) {
        free(collections);
        return NULL;
    }
    collections->replica.roster.subjects = subjects;
    collections->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (collections->bell >= 0 &&
        pthread_create(&collections->keeper, NULL, keep, collections) == 0) {
        pthread_setname_np(collections->keeper, "gemmd-keeper");
        return collections;
    }
    error_set(error, ERROR_INTERNAL, NULL, "cannot start the thread that keeps the collections");
    if (collections->bell >= 0)
        close(collections->bell);
    clear(collections);
    free(collections);
    return NULL;
}

void collections_destroy(Collections *collections) {
    if (!collections)
        return;
    collections->stopping = true;
    eventfd_write(collections->bell, 1);
    pthread_join(collections->keeper, NULL);
    close(collections->bell);
    clear(collections);
    free(collections);
}

bool collections_verify(const Config *config, const Log *log) {
    Collections collections;
    Error error;
    Config local = *config;
    local.database = NULL;
    local.read_only = true;
    if (!init(&collections, &local, log, &error)) {
        LOG(log, LOG_ERROR, "not_verified", {"error", .text = error.message});
        return false;
    }
    bool is_whole = replica_follow(&collections.replica, &error) &&
                    collections_count_damaged(&collections) == 0;
    clear(&collections);
    return is_whole;
}
