// Cuts a text into words, which no token crosses: tokenizer.json's "pre_tokenizer".
#pragma once

#include "proto/tokeniser/pattern.h"

enum { MAX_PASSES = 24 };

// Byte-level vocabularies spell a space so.
enum { BYTE_LEVEL_SPACE = 0x120 };

typedef enum {
    PASS_SPLIT,
    PASS_MARK_SPACES, // writes each space as `mark`
    PASS_PREFIX,      // puts `mark` first, unless it is there
    PASS_BYTES,       // writes each byte as a printable character
} PassKind;

// What becomes of the delimiters that a split finds.
typedef enum {
    DELIMITER_REMOVED,
    DELIMITER_ISOLATED,
    DELIMITER_ENDS_WORD,
    DELIMITER_STARTS_WORD,
    DELIMITER_RUNS_JOINED,
} DelimiterRule;

// Each pass takes the words of the one before it, one at a time.
typedef struct {
    PassKind kind;
    // A delimiter is a match of the pattern, else a character of the class, else `mark`.
    Pattern pattern;
    CharClass *is_delimiter;
    uint32_t mark;
    DelimiterRule rule;
    bool is_inverted; // the delimiters are what lies between those
    bool only_first;  // prefixes only the word that opens the text
} Pass;

// Start from a zeroed one.
typedef struct {
    Pass passes[MAX_PASSES];
    size_t count;
    bool looks_far; // a change far away may change the result
} Splitter;

bool splitter_read(const Setting *setting, Splitter *splitter);
void splitter_free(Splitter *splitter);

// One thread's use of a splitter. Check the buffers and the matcher for failure.
typedef struct {
    const Splitter *splitter;
    Matcher *matcher;
    void (*take_word)(void *context, const Chars *word); // never an empty one
    void *context;
    Chars buffers[MAX_PASSES];
} Splitting;

void splitter_run(Splitting *splitting, Chars text);
