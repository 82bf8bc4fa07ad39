// A set of spellings, each with an id, made for looking up all the prefixes of a word.
#pragma once

#include "proto/array.h"
#include "proto/buffer.h"
#include "proto/tokeniser/chars.h"

#define NO_ID UINT32_MAX

// Four times the largest real vocabulary. It bounds the tables that are indexed by id.
enum { HIGHEST_ID = (1 << 20) - 1 };

typedef struct {
    uint32_t id, hash;
    uint32_t start, size; // in `spellings`
} Entry;

// Start from a zeroed one, add to it, and then index it.
typedef struct {
    Buffer spellings, entries;
    uint32_t *slots; // an entry's number plus 1, or 0
    size_t slot_mask;
    size_t longest; // in characters
    size_t id_count;
} Vocabulary;

// `spelling` must be UTF-8. Of two that are spelt alike, look-ups find the later.
void vocabulary_add(Vocabulary *vocabulary, Source spelling, uint32_t id);

// False if memory was short, now or while adding.
bool vocabulary_index(Vocabulary *vocabulary);
void vocabulary_free(Vocabulary *vocabulary);

static inline size_t vocabulary_count(const Vocabulary *vocabulary) {
    return vocabulary->entries.size / sizeof(Entry);
}

static inline const Entry *vocabulary_entry(const Vocabulary *vocabulary, size_t number) {
    return (const Entry *)vocabulary->entries.bytes + number;
}

static inline Source vocabulary_spelling(const Vocabulary *vocabulary, const Entry *entry) {
    return (Source){.bytes = vocabulary->spellings.bytes + entry->start, .size = entry->size};
}

// These give NO_ID for what is not there.
uint32_t vocabulary_find(const Vocabulary *vocabulary, const uint32_t *codes, size_t count);
uint32_t vocabulary_find_text(const Vocabulary *vocabulary, Source spelling);

// A walk over the entries that a word begins with, shortest first.
typedef struct {
    const uint32_t *codes;
    size_t count;
    size_t length; // of the last entry found, in characters
    uint32_t hash;
} Prefixes;

// The next one's id, or NO_ID at the end.
uint32_t vocabulary_next_prefix(const Vocabulary *vocabulary, Prefixes *walk);

// Sets `length` only if there is one.
uint32_t vocabulary_longest_prefix(const Vocabulary *vocabulary, const uint32_t *codes,
                                   size_t count, size_t *length);
