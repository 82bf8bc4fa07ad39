// Texts in, rows out, whatever the protocol. Call it on the loop only.
//
// The texts are tokenised off the loop, side by side. They are then cut into jobs of at most
// --max-batch-tokens, of which only two are queued at a time, so other requests get in between.
#pragma once

#include "proto/embeddings/reply.h"
#include "server/service.h"

enum { MAX_TOKENISERS = 8, JOBS_AT_ONCE = 2 };

typedef struct TextRun TextRun;

// Private.
typedef struct {
    Errand errand;
    Error error;
    size_t failed_input;
} Tokenising;

typedef struct {
    Ticket ticket; // first, so that a ticket leads back to its portion
    TextRun *run;
    Job job;
    size_t first; // of the inputs
} Portion;

// Start from a zeroed one, and end with text_run_clear. What it is given must outlive it.
struct TextRun {
    const Model *model; // a text model
    const TextInput *inputs;
    size_t count; // at least 1
    TextRules rules;
    const char *field; // errors name an input as FIELD[INDEX]
    bool only_tokenises;
    int priority;        // 0 is the default
    uint64_t timeout_us; // 0 is none
    Usage *usage;        // of its request, which it adds to
    void (*on_done)(TextRun *run);
    void *context;

    // For on_done: an error, or a result whose values are all finite.
    Error error;
    TextResult result;
    uint64_t tokenise_ns, compute_ns;

    // Private.
    Service *service;
    uint64_t started_at, computed_at;
    Tokenising *tokenisers;
    size_t tokeniser_count, under_way, next_to_queue;
    atomic_size_t next_to_tokenise;
    Portion portions[JOBS_AT_ONCE];
};

// on_done may be called before this returns. The caller has taken a place of --max-queue.
void text_run_start(Service *service, TextRun *run);

// Has on_done come soon, with an error. Accepts a run that is not under way.
void text_run_cancel(TextRun *run);

// Any thread.
void text_run_clear(TextRun *run);

// A new reference to the model with that name, or if it is NULL to the only one, that does one of
// `tasks`. Any thread. `revision` may be NULL.
Model *text_find_model(Models *models, const char *name, TextTask tasks, HexText *revision,
                       Error *error);
