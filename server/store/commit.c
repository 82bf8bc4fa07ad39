// A change is made when its line is in the manifest. Before that, the files that come and those
// that go are given their transit names, where readers look too. After it, the first get their own
// names and the others are removed. So a crash at any point leaves the old state or the new one.
#include <stdio.h>

#include "server/store/internal.h"

// The manifest is written anew when it has this many records more than twice those that count.
enum { SPARE_RECORDS = 1024 };

// A file on its way out.
typedef struct {
    FileName file;
    TransitName away;
    bool is_kept; // it is not what the store read or wrote, so it is set aside for people to judge
} Departure;

typedef struct {
    Store *store;
    Directory *directory;
    Buffer departures, line;
    Error *error;
} Commit;

static Departure *departures_of(const Commit *commit, size_t *count) {
    *count = commit->departures.size / sizeof(Departure);
    return (Departure *)commit->departures.bytes;
}

// A file that is about to be overwritten needs no moving, unless it is to be kept.
static bool move_away(Commit *commit, const StoredFile *file, bool is_overwritten) {
    Stamp stamp;
    if (!directory_stamp(commit->directory, file->name.text, &stamp))
        return true;
    Departure departure = {file->name, transit_name(file), !stamp_equal(stamp, file->stamp)};
    if (is_overwritten && !departure.is_kept)
        return true;
    uint64_t number = 0;
    if (departure.is_kept && !random_number(&number, commit->error))
        return false;
    if (departure.is_kept)
        snprintf(departure.away.text, sizeof departure.away.text, "%s.%s.aside", file->name.text,
                 hex_text(number).text);
    if (!buffer_reserve(&commit->departures, sizeof departure))
        return fail_out_of_memory(commit->error);
    if (!directory_rename(commit->directory, file->name.text, departure.away.text, commit->error))
        return false;
    buffer_append(&commit->departures, &departure, sizeof departure);
    return true;
}

static const StoredFile *arrival_of(const Edit *edit) {
    return edit->draft.is_open ? &edit->next->files[edit->file] : NULL;
}

// Files keep their order, so those that stay are found in one pass.
static bool move_old_files(Commit *commit, const Edit *edit, const Holding *old) {
    const Holding *next = edit->next;
    const StoredFile *arrival = arrival_of(edit);
    for (size_t i = 0, at = 0; old && i < old->file_count; i++) {
        const StoredFile *file = &old->files[i];
        at += arrival && at == edit->file;
        if (next && at < next->file_count && next->files[at].checksum == file->checksum &&
            strcmp(next->files[at].name.text, file->name.text) == 0)
            at++;
        else if (!move_away(commit, file,
                            arrival && strcmp(arrival->name.text, file->name.text) == 0))
            return false;
    }
    return true;
}

// Files placed by hand since the last load must be neither overwritten nor left to revive the name.
static bool move_strangers(Commit *commit, const Edit *edit, const Holding *old) {
    const StoredFile *arrival = arrival_of(edit);
    if (arrival && !holding_find_file(old, arrival->name.text) &&
        !move_away(commit, &(StoredFile){.name = arrival->name}, true))
        return false;
    for (FileKind kind = 0; !edit->next && kind < APPENDED_ROWS; kind++)
        if (file_kind_space(kind) == edit->space &&
            !move_away(commit, &(StoredFile){.name = base_file_name(edit->name, kind)}, false))
            return false;
    return true;
}

static bool prepare(Commit *commit, Edit *edit, const Holding *old) {
    manifest_add_record(&commit->line, edit->space, edit->name, edit->next);
    if (!move_old_files(commit, edit, old) || !move_strangers(commit, edit, old))
        return false;
    const StoredFile *arrival = arrival_of(edit);
    if (arrival && !directory_rename(commit->directory, edit->draft.name,
                                     transit_name(arrival).text, commit->error))
        return false;
    *edit->draft.name = '\0';
    return true;
}

// Once the directory is given up, the line may be there or not: the next start decides.
static void undo(const Commit *commit, const Edit *edits, size_t count) {
    Error ignored;
    size_t moved;
    const Departure *departures = departures_of(commit, &moved);
    for (size_t i = 0; i < moved; i++)
        if ((departures[i].is_kept || !commit->directory->refusal) &&
            !directory_rename(commit->directory, departures[i].away.text, departures[i].file.text,
                              &ignored))
            directory_give_up(commit->directory);
    for (size_t i = 0; i < count && !commit->directory->refusal; i++)
        if (arrival_of(&edits[i]) && !*edits[i].draft.name)
            directory_remove(commit->directory, transit_name(arrival_of(&edits[i])).text);
}

static void complete(const Commit *commit, const Edit *edits, size_t count) {
    const Log *log = commit->store->options.log;
    for (size_t i = 0; i < count; i++) {
        if (!arrival_of(&edits[i]))
            continue;
        StoredFile *file = &edits[i].next->files[edits[i].file];
        Error error;
        if (directory_rename(commit->directory, transit_name(file).text, file->name.text, &error)) {
            // Some file systems give a file another inode or time when it is renamed.
            directory_stamp(commit->directory, file->name.text, &file->stamp);
        } else {
            directory_give_up(commit->directory);
            LOG(log, LOG_ERROR, "read_only", {"reason", .text = error.message});
        }
    }
    size_t moved;
    const Departure *departures = departures_of(commit, &moved);
    for (size_t i = 0; i < moved; i++) {
        if (departures[i].is_kept)
            LOG(log, LOG_WARNING, "set_aside", {"file", .text = departures[i].away.text});
        else
            directory_remove(commit->directory, departures[i].away.text);
    }
}

static bool ready_manifest(Store *store, const Snapshot *before, Error *error) {
    ManifestWriter *manifest = &store->manifest;
    Error cause = {0};
    if (manifest->descriptor < 0 || manifest->end.records > 2 * before->usage.names + SPARE_RECORDS)
        manifest_rewrite(manifest, &store->directory, before, &cause);
    // One that is merely long will still do.
    if (manifest->descriptor >= 0 && !store->directory.refusal)
        return true;
    *error = cause;
    return false;
}

bool commit_to_disk(Store *store, const Snapshot *before, Edit *edits, size_t count, Error *error) {
    Commit commit = {store, &store->directory, .error = error};
    bool done = ready_manifest(store, before, error);
    for (size_t i = 0; done && i < count; i++)
        done = prepare(&commit, &edits[i], snapshot_find(before, edits[i].space, edits[i].name));
    done = done && directory_flush(commit.directory, error) &&
           manifest_append(&store->manifest, commit.directory, &commit.line, count, error);
    (done ? complete : undo)(&commit, edits, count);
    buffer_clear(&commit.departures);
    buffer_clear(&commit.line);
    return done;
}

static bool is_listed(const Manifest *manifest, const char *file, Checksum checksum) {
    FileRole role;
    if (!file_name_read(file, &role))
        return false;
    FileName name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)role.name_length, file);
    const ManifestRecord *record = manifest_find(manifest, file_kind_space(role.kind), name.text);
    StoredFile listed;
    for (const char *files = record ? record->files : ""; manifest_next_file(&files, &listed);)
        if (listed.checksum == checksum && strcmp(listed.name.text, file) == 0)
            return true;
    return false;
}

void commit_recover(Directory *directory, const Manifest *manifest, const char *file) {
    if (strncmp(file, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) != 0)
        return;
    const char *rest = file + strlen(DRAFT_PREFIX);
    Checksum checksum;
    Error ignored;
    bool in_transit = hex_read(rest, &checksum) && rest[HEX_DIGITS] == '-';
    if (in_transit && is_listed(manifest, rest + HEX_DIGITS + 1, checksum)) {
        if (!directory_rename(directory, file, rest + HEX_DIGITS + 1, &ignored))
            directory_give_up(directory);
    } else if (!in_transit || manifest->state <= MANIFEST_TORN) {
        directory_remove(directory, file);
    }
}
