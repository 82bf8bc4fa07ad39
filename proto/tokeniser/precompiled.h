// SentencePiece's "precompiled" normaliser: a table from short strings to their replacements.
#pragma once

#include "proto/tokeniser/setting.h"

typedef struct {
    uint32_t *block;     // the trie's size in bytes, the trie, and then the replacements
    size_t unit_count;   // of the trie
    Source replacements; // each ends with a zero byte
} CharacterMap;

// From base64. The caller frees `block`, also after a failure.
bool character_map_read(const Setting *setting, CharacterMap *map);

// `out` must be empty.
void character_map_apply(const CharacterMap *map, const Chars *in, Chars *out);
