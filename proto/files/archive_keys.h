// The keys of __metadata__ that the reader and the writer of archives share.
#pragma once

#include <string.h>

#include "proto/files/archive.h"

#define ARCHIVE_VERSION "1"

typedef enum {
    NOTE_VERSION,
    NOTE_DTYPE,
    NOTE_SHAPE,
    NOTE_SCALE,
    NOTE_ZERO_POINT,
    NOTE_BLOCK,
    NOTE_FOREIGN
} NoteKind;

// A tensor's name follows each but the first.
static const char *const NOTE_PREFIXES[NOTE_FOREIGN] = {
    "gemmd.version", "gemmd.dtype:",      "gemmd.shape:",
    "gemmd.scale:",  "gemmd.zero_point:", "gemmd.block:",
};

static inline NoteKind note_kind(const Note *note) {
    if (strcmp(note->key, NOTE_PREFIXES[NOTE_VERSION]) == 0)
        return NOTE_VERSION;
    NoteKind kind = NOTE_DTYPE;
    while (kind < NOTE_FOREIGN &&
           strncmp(note->key, NOTE_PREFIXES[kind], strlen(NOTE_PREFIXES[kind])) != 0)
        kind++;
    return kind;
}
