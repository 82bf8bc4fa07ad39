// The parts of a tokeniser, in the order in which a text passes them.
#pragma once

#include "proto/tokeniser/added.h"
#include "proto/tokeniser/frame.h"
#include "proto/tokeniser/splitter.h"
#include "proto/tokeniser/subwords.h"
#include "proto/tokeniser/tokeniser.h"

struct Tokeniser {
    AddedTokens added;
    Normaliser normaliser;
    Splitter splitter;
    Subwords subwords;
    Framing framing;
    TokeniserFacts facts;
    uint32_t *entries; // for each id, 0 or 1 plus its entry's number; the added tokens count on
};

// The tokens of one text, or of as much of it as was read.
typedef struct {
    Buffer pieces;
    size_t count;
    bool is_whole;
} Reading;

// Finds at least the first `wanted` tokens of a text, or the last, or all that it has. Replaces
// what `reading` held, which the caller clears in the end.
bool pipeline_read(const Tokeniser *tokeniser, Source text, size_t wanted, bool from_end,
                   Reading *reading, Error *error);

// Counts the spaces at each end of a text, also as a byte-level vocabulary spells them.
void count_blanks(const Chars *text, uint32_t *before, uint32_t *after);
