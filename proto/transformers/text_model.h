// A Hugging Face text model: its tokeniser, its plan, and what its outputs mean.
//
// It never changes once it is loaded, so any thread may use it.
#pragma once

#include "compute/graph/build.h"
#include "compute/run/job.h"
#include "proto/tokeniser/tokeniser.h"
#include "proto/transformers/families.h"
#include "proto/transformers/files.h"

typedef enum {
    TASK_EMBED = 1,
    TASK_RERANK = 2,   // a head with one label
    TASK_CLASSIFY = 4, // or with more
    TASK_ANY = 7,
} TextTask;

typedef struct {
    WeightOptions weights;
    Precision precision;
    Pooling pooling;   // makes an embedder of any model
    size_t max_tokens; // 0 for the folder's own
    bool token_input;
} TextOptions;

typedef struct {
    const char *name;
    Source text;
    size_t unpooled; // how many tokens at the start of a text are left out of the pooling for it
} Prompt;

typedef struct {
    TextTask task;
    const char *family;
    Plan *plan;
    Tokeniser *tokeniser;
    Pooling pooling;
    DType weights_dtype; // as they are kept
    size_t width;        // of a text's vector, or its number of labels
    size_t max_tokens, id_count;
    bool token_input;
    const char **labels;
    bool labels_are_apart; // several can hold at once, so each has its own sigmoid
    Prompt *prompts;
    size_t prompt_count;
    const Prompt *default_prompt; // may be NULL

    // Private.
    Pool pool;
    bool strips, lowers_case, positions_follow_padding;
    int64_t padding_id;
    size_t type_count;
} TextModel;

// NULL on failure.
TextModel *text_model_load(const ModelFiles *files, const TextOptions *options, Error *error);
void text_model_free(TextModel *model); // accepts NULL

// "mean", "cls", "last" and so on.
const char *text_model_pooling_name(const TextModel *model);

// texts.c

typedef struct TextInput {
    Source text;
    Source pair;         // a second text, if it has bytes
    const uint32_t *ids; // if not NULL, these stand for the text; all are below `id_count`
    size_t id_count;
} TextInput;

typedef enum { CUT_AS_MODEL, CUT_RIGHT, CUT_LEFT, CUT_NEVER } CutSide;

typedef struct {
    const Prompt *prompt;   // may be NULL
    CutSide cut;            // CUT_NEVER refuses a text that is too long
    size_t max_pair_tokens; // a second text is first cut to so many, unless it is 0

    // For showing a text's tokens: it is tokenised whole, and exactly as it is.
    bool is_verbatim, omits_special_tokens;
} TextRules;

// The caller passes `tokens->tokens` to memory_free. An error has no field.
bool text_model_tokenise(const TextModel *model, const TextInput *input, const TextRules *rules,
                         Tokens *tokens, Error *error);

// The rows that a text takes in a job. One without tokens still takes a row.
static inline size_t text_rows(const Tokens *tokens) {
    return tokens->count ? tokens->count : 1;
}

// Starts a zeroed job, and fills its inputs. Its output will be fp32 [count][width].
bool text_model_start_job(const TextModel *model, const Tokens *texts, size_t count,
                          const TextRules *rules, Job *job, Error *error);
