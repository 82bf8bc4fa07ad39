// What transformers adds to tokenizer.json, or puts in its place, from the files beside it.
#pragma once

#include "proto/tokeniser/frame.h"
#include "proto/tokeniser/tokeniser.h"
#include "proto/tokeniser/vocabulary.h"

typedef struct {
    Setting settings;       // tokenizer_config.json
    Setting special_tokens; // special_tokens_map.json
    Setting added_tokens;   // added_tokens.json
    bool has_only_vocab;
} TokeniserConfig;

// `config` must be zeroed, and needs freeing after a failure too.
bool config_files_read(const Source files[TOKENISER_FILE_COUNT], TokeniserConfig *config,
                       TokeniserFacts *facts, Error *error);
void config_files_free(TokeniserConfig *config);

// Makes the tokenizer.json that goes with a vocab.txt, without its special tokens.
bool config_describe_vocab(const TokeniserConfig *config, Setting *root);

// Changes the normaliser, the pre-tokeniser and the added tokens of a tokenizer.json.
bool config_amend(const TokeniserConfig *config, const Setting *root);

// Changes the special tokens around a text. `added` has the ids of the added tokens.
bool config_amend_framing(const TokeniserConfig *config, const Vocabulary *added, Framing *framing);
