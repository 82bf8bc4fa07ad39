// An open hash table. Its hash takes a character at a time, so each longer prefix costs one step.
#include "proto/tokeniser/vocabulary.h"

#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

static uint32_t extend_hash(uint32_t hash, uint32_t code) {
    hash = (hash + code + 1) * 0x9E3779B1U;
    return hash ^ hash >> 15;
}

static uint32_t hash_text(Source text, size_t *length) {
    uint32_t hash = 0;
    *length = 0;
    for (size_t at = 0; at < text.size; ++*length) {
        ucs4_t code;
        at += u8_mbtouc_unsafe(&code, (const uint8_t *)text.bytes + at, text.size - at);
        hash = extend_hash(hash, code);
    }
    return hash;
}

void vocabulary_add(Vocabulary *vocabulary, Source spelling, uint32_t id) {
    size_t length;
    Entry entry = {id, hash_text(spelling, &length), vocabulary->spellings.size, spelling.size};
    buffer_append(&vocabulary->spellings, spelling.bytes, spelling.size);
    buffer_append(&vocabulary->entries, &entry, sizeof entry);
    vocabulary->longest = size_max(vocabulary->longest, length);
    vocabulary->id_count = size_max(vocabulary->id_count, id + 1);
}

// The slot that holds this spelling, or else the empty one where it belongs.
static uint32_t *slot_of(const Vocabulary *vocabulary, Source spelling, uint32_t hash) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (!*slot)
            return slot;
        const Entry *entry = vocabulary_entry(vocabulary, *slot - 1);
        if (entry->hash == hash && entry->size == spelling.size &&
            memcmp(vocabulary_spelling(vocabulary, entry).bytes, spelling.bytes, entry->size) == 0)
            return slot;
    }
}

bool vocabulary_index(Vocabulary *vocabulary) {
    // Most look-ups are for what is not there, and end soonest in a sparse table.
    size_t slots = 1;
    while (slots <= 3 * vocabulary_count(vocabulary))
        slots *= 2;
    vocabulary->slot_mask = slots - 1;
    if (vocabulary->spellings.failed || vocabulary->entries.failed ||
        !(vocabulary->slots = memory_alloc_zeroed(slots * sizeof *vocabulary->slots)))
        return false;
    for (size_t i = 0; i < vocabulary_count(vocabulary); i++) {
        const Entry *entry = vocabulary_entry(vocabulary, i);
        *slot_of(vocabulary, vocabulary_spelling(vocabulary, entry), entry->hash) = i + 1;
    }
    return true;
}

void vocabulary_free(Vocabulary *vocabulary) {
    buffer_clear(&vocabulary->spellings);
    buffer_clear(&vocabulary->entries);
    memory_free(vocabulary->slots);
    *vocabulary = (Vocabulary){0};
}

uint32_t vocabulary_find_text(const Vocabulary *vocabulary, Source spelling) {
    size_t length;
    uint32_t slot = *slot_of(vocabulary, spelling, hash_text(spelling, &length));
    return slot ? vocabulary_entry(vocabulary, slot - 1)->id : NO_ID;
}

static bool spells(Source spelling, const uint32_t *codes, size_t count) {
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        if (at == spelling.size)
            return false;
        ucs4_t code;
        at += u8_mbtouc_unsafe(&code, (const uint8_t *)spelling.bytes + at, spelling.size - at);
        if (code != codes[i])
            return false;
    }
    return at == spelling.size;
}

static uint32_t find_hashed(const Vocabulary *vocabulary, const uint32_t *codes, size_t count,
                            uint32_t hash) {
    for (size_t at = hash, slot; (slot = vocabulary->slots[at & vocabulary->slot_mask]); at++) {
        const Entry *entry = vocabulary_entry(vocabulary, slot - 1);
        if (entry->hash == hash && spells(vocabulary_spelling(vocabulary, entry), codes, count))
            return entry->id;
    }
    return NO_ID;
}

uint32_t vocabulary_find(const Vocabulary *vocabulary, const uint32_t *codes, size_t count) {
    if (count > vocabulary->longest)
        return NO_ID;
    uint32_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = extend_hash(hash, codes[i]);
    return find_hashed(vocabulary, codes, count, hash);
}

uint32_t vocabulary_next_prefix(const Vocabulary *vocabulary, Prefixes *walk) {
    uint32_t id = NO_ID;
    while (id == NO_ID && walk->length < size_min(walk->count, vocabulary->longest)) {
        walk->hash = extend_hash(walk->hash, walk->codes[walk->length++]);
        id = find_hashed(vocabulary, walk->codes, walk->length, walk->hash);
    }
    return id;
}

uint32_t vocabulary_longest_prefix(const Vocabulary *vocabulary, const uint32_t *codes,
                                   size_t count, size_t *length) {
    Prefixes walk = {.codes = codes, .count = count};
    uint32_t longest = NO_ID;
    for (uint32_t id; (id = vocabulary_next_prefix(vocabulary, &walk)) != NO_ID; longest = id)
        *length = walk.length;
    return longest;
}
