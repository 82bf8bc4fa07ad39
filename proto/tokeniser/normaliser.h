// Rewrites a text before it is split: tokenizer.json's "normalizer".
#pragma once

#include "proto/tokeniser/forms.h"
#include "proto/tokeniser/pattern.h"
#include "proto/tokeniser/precompiled.h"

enum { MAX_REWRITES = 16 };

typedef struct Rewrite {
    void (*apply)(const struct Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out);
    uint32_t (*map)(uint32_t code);
    NormalForm form;
    CharacterMap table;
    Pattern pattern;
    Chars content; // to prepend, or to replace the pattern with
    bool strips_left, strips_right;
} Rewrite;

// Start from a zeroed one.
typedef struct {
    Rewrite rewrites[MAX_REWRITES];
    size_t count;
    bool looks_far; // a change far away may change the result
} Normaliser;

bool normaliser_read(const Setting *setting, Normaliser *normaliser);
void normaliser_free(Normaliser *normaliser);

// The result lies in `text` or in one of `buffers`. Check those and the matcher for failure.
Chars normaliser_apply(const Normaliser *normaliser, Matcher *matcher, Chars text,
                       Chars buffers[2]);
