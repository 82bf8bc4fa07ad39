// The tokens that are picked out of a text before it is split: tokenizer.json's "added_tokens".
#pragma once

#include "proto/tokeniser/normaliser.h"
#include "proto/tokeniser/vocabulary.h"

typedef struct {
    uint32_t id;
    bool is_whole_word; // does not match inside a word
    bool takes_spaces_before, takes_spaces_after;
} AddedToken;

// Some are looked for in the text as it came, and the others once it is normalised.
typedef enum { ADDED_RAW, ADDED_NORMALISED, ADDED_STAGE_COUNT } AddedStage;

// Start from a zeroed one.
typedef struct {
    Buffer tokens;  // of AddedToken
    Vocabulary ids; // by their spelling in the file
    struct {
        Vocabulary numbers;  // in `tokens`
        bool may_start[256]; // by the low byte of a character
    } stages[ADDED_STAGE_COUNT];
    size_t longest;      // in characters
    bool may_join_words; // one has both a space and something else
} AddedTokens;

// A token keeps its id in `known`, if it has one there. Any other takes the next free id.
bool added_read(const Setting *list, const Vocabulary *known, const Normaliser *normaliser,
                AddedTokens *added);
void added_free(AddedTokens *added);

// A search through one text. Start with `stage` and `text` alone.
typedef struct {
    AddedStage stage;
    const Chars *text;
    size_t searched;
    Match match; // of the last token found, with the spaces that it takes
} AddedSearch;

// The next token's id, or NO_ID at the end. The leftmost wins, and then the longest.
uint32_t added_next(const AddedTokens *added, AddedSearch *search);
