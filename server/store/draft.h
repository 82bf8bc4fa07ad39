// A file that is being written and has no lasting name yet.
#pragma once

#include "server/store/checksum.h"
#include "server/store/mapping.h"

#define DRAFT_PREFIX ".gemmd-draft-"

// Stands for a directory's descriptor where there is no data directory.
enum { IN_MEMORY = -1 };

// Start from a zeroed one. The writer may move `size` on, to leave a gap.
typedef struct {
    bool is_open;
    int descriptor, directory;
    char name[sizeof DRAFT_PREFIX + HEX_DIGITS]; // empty in memory, and once published
    size_t size;                                 // where the next write goes
    Pages *pages;                                // NULL on disk
    Checksum checksum;                           // the writer sets it
    Stamp stamp;                                 // once finished
} Draft;

bool draft_open(Draft *draft, int directory, Error *error);
bool draft_write(Draft *draft, const void *bytes, size_t size, Error *error);

// Writes over what is there, and leaves `size` as it is.
bool draft_write_at(Draft *draft, size_t offset, const void *bytes, size_t size, Error *error);

// Waits until all of it is on disk, and gives its descriptor back.
bool draft_finish(Draft *draft, Error *error);

// The same for a draft whose mapping stays in use, and is watched from now on.
bool draft_finish_mapped(Draft *draft, const Source *mapping, Error *error);

// Removes the file, unless it was published. Its mappings stay valid.
void draft_close(Draft *draft);

// Fails if a draft of that size clearly cannot fit.
bool draft_check_room(int directory, size_t bytes, Error *error);

// Its file as a mapping, before it is finished. The draft may be closed at once.
bool draft_map(const Draft *draft, Source *source, Error *error);

bool random_number(uint64_t *number, Error *error);
