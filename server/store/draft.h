// A file that is being written and has no lasting name yet.
#pragma once

#include "server/store/mapping.h"

#define DRAFT_PREFIX ".gemmd-draft-"

// Stands for a directory's descriptor where there is no data directory.
enum { IN_MEMORY = -1 };

// Start from a zeroed one. The writer may move `size`, to leave a gap or to write over its start.
typedef struct {
    bool is_open;
    int descriptor, directory;
    char name[sizeof DRAFT_PREFIX + 16]; // empty in memory, and once published
    size_t size;                         // where the next write goes
    Pages *pages;                        // NULL on disk
} Draft;

bool draft_open(Draft *draft, int directory, Error *error);
bool draft_write(Draft *draft, const void *bytes, size_t size, Error *error);

// Ends the file at `size`, and waits until all of it is on disk.
bool draft_finish(Draft *draft, Error *error);

// Removes the file, unless it was published. Its mappings stay valid.
void draft_close(Draft *draft);

// Fails if a draft of that size clearly cannot fit.
bool draft_check_room(int directory, size_t bytes, Error *error);

// Its file as a mapping. The draft may be closed at once.
bool draft_map(const Draft *draft, Source *source, Error *error);

// 16 random hexadecimal digits.
typedef struct {
    char text[17];
} Token;
bool token_make(Token *token, Error *error);
