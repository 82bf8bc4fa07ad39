// The list of the files that the data directory should hold, with their checksums.
//
// Each line is one change, and has a record for each name in it. A name's last record counts, and
// one without files removes it. The line ends in the checksum of itself and of those before:
//
//   tensors NAME GENERATION FILE CHECKSUM FILE CHECKSUM;models NAME GENERATION;CHECKSUM
#pragma once

#include "server/store/directory.h"
#include "server/store/snapshot.h"

#define MANIFEST_FILE "gemmd.manifest"

// manifest_read.c

typedef struct {
    NameSpace space;
    const char *name;
    uint64_t generation;
    const char *files; // for manifest_next_file
    size_t file_count;
} ManifestRecord;

typedef enum {
    MANIFEST_WHOLE,
    MANIFEST_TORN,    // its last change was cut short, and so never made
    MANIFEST_NOT_YET, // the directory is new, or of version 1
    MANIFEST_MISSING,
    MANIFEST_DAMAGED, // it then has no records
} ManifestState;

// Where the writer goes on.
typedef struct {
    size_t size, records;
    Checksum checksum;
} ManifestEnd;

typedef struct {
    ManifestState state;
    int version;             // of the directory
    ManifestRecord *records; // those that count and have files, by space and name
    size_t count;
    ManifestEnd end;
    char *text;
} Manifest;

extern const char *const NAME_SPACE_WORDS[NAME_SPACE_COUNT];

// Call manifest_clear whether or not this succeeds.
bool manifest_read(const Directory *directory, Manifest *manifest, Error *error);
void manifest_clear(Manifest *manifest);

// NULL if there is none.
const ManifestRecord *manifest_find(const Manifest *manifest, NameSpace space, const char *name);

// Reads a file's name, checksum and last append, and moves on. False at the end of the record.
bool manifest_next_file(const char **files, StoredFile *file);

// Whether the holding has just the files of the record. Either may be NULL, for no files.
bool manifest_record_matches(const ManifestRecord *record, const Holding *holding);

// manifest_write.c

typedef struct {
    int descriptor; // -1: the manifest has to be written anew before a line can be added
    ManifestEnd end;
} ManifestWriter;

// Goes on with a manifest that is whole. If that fails, the next change writes it anew.
void manifest_resume(ManifestWriter *writer, const Directory *directory, ManifestEnd end);
void manifest_close(ManifestWriter *writer);

// Replaces the manifest by one that lists the snapshot.
bool manifest_rewrite(ManifestWriter *writer, Directory *directory, const Snapshot *snapshot,
                      Error *error);

// `holding` is NULL for a name that is removed.
void manifest_add_record(Buffer *line, NameSpace space, const char *name, const Holding *holding);

// Returns once the line would survive a loss of power. If it may or may not, the directory is
// given up.
bool manifest_append(ManifestWriter *writer, Directory *directory, Buffer *line, size_t records,
                     Error *error);

// The name of a file from just before the manifest gains or loses it until just after. So a file
// that the manifest lists may lie here, and one that lies here unlisted is a dead draft.
typedef struct {
    char text[sizeof DRAFT_PREFIX + HEX_DIGITS + 1 + sizeof(FileName)];
} TransitName;
TransitName transit_name(const StoredFile *file);
