// Cuts a word into tokens by WordPiece, BPE or Unigram: tokenizer.json's "model".
#pragma once

#include "proto/tokeniser/tables.h"

// A token as it is found in a text.
typedef struct {
    uint32_t id;
    ByteRange origin;
    uint32_t spaces_before, spaces_after; // that an added token took in
    bool is_added;
} Piece;

// One thread's output and working memory. Check both for failure.
typedef struct {
    Buffer pieces;
    Buffer scratch;
} Cutting;

static inline size_t cutting_count(const Cutting *cutting) {
    return cutting->pieces.size / sizeof(Piece);
}

static inline void cutting_add(Cutting *cutting, uint32_t id, ByteRange origin) {
    buffer_append(&cutting->pieces, &(Piece){.id = id, .origin = origin}, sizeof(Piece));
}

// Start from a zeroed one.
typedef struct Subwords {
    void (*cut)(const struct Subwords *subwords, const Chars *word, Cutting *cutting);
    Vocabulary vocabulary;
    uint32_t unknown;       // the id for what has none; only BPE may do without
    uint32_t byte_ids[256]; // of "<0x00>" and so on, if they stand in for unknown characters
    struct {
        Vocabulary continuations; // the tokens that begin with "##", without it
        uint32_t longest_word;
    } wordpiece;
    struct {
        Buffer merges;   // in order of rank
        uint32_t *slots; // a hash table of ranks plus 1
        size_t slot_mask;
        bool joins_unknowns, prefers_whole_words;
    } bpe;
    struct {
        Buffer scores; // a double for each id
        double unknown_score;
    } unigram;
} Subwords;

bool subwords_read(const Setting *model, const Tables *tables, Subwords *subwords);
void subwords_free(Subwords *subwords);

// For the three methods

typedef bool SubwordsReader(const Setting *model, const Tables *tables, Subwords *subwords);
SubwordsReader wordpiece_read, bpe_read, unigram_read;

// Sets `unknown` from the model's unk_token.
bool subwords_read_unknown(const Setting *model, Subwords *subwords);

// The ids for a character's bytes. Returns their count, or 0 if one has none.
size_t subwords_spell_bytes(const Subwords *subwords, uint32_t code, uint32_t ids[4]);
