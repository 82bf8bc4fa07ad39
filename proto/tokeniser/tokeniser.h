// Turns text into a model's token ids, as Hugging Face's `tokenizers` does.
//
// A tokeniser never changes once it is loaded, so any number of threads may share it.
#pragma once

#include "compute/base/error.h"
#include "proto/array.h"

typedef struct Tokeniser Tokeniser;

// One of the first two must be there. tokenizer.json is preferred, and vocab.txt then not needed.
typedef enum {
    TOKENISER_JSON,
    TOKENISER_VOCAB,
    TOKENISER_CONFIG,
    TOKENISER_SPECIAL_TOKENS,
    TOKENISER_ADDED_TOKENS,
    TOKENISER_FILE_COUNT
} TokeniserFile;
extern const char *const TOKENISER_FILE_NAMES[TOKENISER_FILE_COUNT];

// A file without bytes is absent. Nothing points into the files afterwards. NULL on failure.
Tokeniser *tokeniser_read(const Source files[TOKENISER_FILE_COUNT], Error *error);

// The same from the files in a folder.
Tokeniser *tokeniser_load(const char *folder, Error *error);

void tokeniser_free(Tokeniser *tokeniser);

typedef struct {
    size_t id_count;          // every id is below it
    size_t type_count;        // and every type below this, in a pair too
    size_t special_tokens[2]; // how many are put around one text, and around a pair
    size_t model_max_length;  // of tokenizer_config.json; 0 if it sets no real limit
    bool cuts_left;           // its truncation_side
    bool withholds_types;     // its model_input_names leave them out, so the model sees only 0
} TokeniserFacts;

const TokeniserFacts *tokeniser_facts(const Tokeniser *tokeniser);

// A token as the vocabulary spells it, in UTF-8 with no terminator. Empty for an unused id.
Source tokeniser_spell(const Tokeniser *tokeniser, uint32_t id);

typedef struct {
    Source text;
    Source pair; // a second text, if it has bytes: an empty one is ""
    size_t
        max_tokens; // special tokens included; 0 for no limit. A pair loses from its longer text.
    bool cuts_left; // keeps the end of a long text, not its start
    bool omits_special_tokens;
} TokeniserInput;

typedef struct {
    uint32_t id;
    uint32_t start, stop; // bytes of the text that it comes from; 0 and 0 if it is special
    uint8_t type;         // for BERT's token_type_ids
    bool in_pair;         // comes from the second text
    bool is_special;      // was put around the texts
} Token;

typedef struct {
    Token *tokens; // from memory_alloc: the caller frees it
    size_t count;
    bool was_cut;
} Tokens;

// Fails with ERROR_INVALID_VALUE if a text is not UTF-8 or the limit leaves no room for the special
// tokens, and when memory is short. `result` then holds nothing.
bool tokeniser_encode(const Tokeniser *tokeniser, const TokeniserInput *input, Tokens *result,
                      Error *error);
