// The strings and regular expressions that tokenisers split on and replace.
#pragma once

#include "proto/tokeniser/setting.h"

// GPT-2's, which the ByteLevel pre-tokeniser has built in.
extern const char BYTE_LEVEL_PATTERN[];

typedef struct {
    void *code;    // PCRE2's
    bool is_local; // known to match alike in a text and in a part of it, away from the part's ends
} Pattern;

// What one thread needs to search. Start from a zeroed one.
typedef struct {
    void *data; // PCRE2's
    bool failed;
} Matcher;

// From {"String": ...} or {"Regex": ...}.
bool pattern_read(const Setting *setting, Pattern *pattern);

// From Oniguruma's syntax. An error blames `setting`.
bool pattern_compile(const Setting *setting, const char *expression, Pattern *pattern);
void pattern_free(Pattern *pattern);

typedef struct {
    size_t start, stop;
} Match;

// The first match at or after `from`, which is never empty.
bool pattern_find(const Pattern *pattern, Matcher *matcher, const Chars *text, size_t from,
                  Match *match);
void matcher_free(Matcher *matcher);
