// The requests of the text routes, in the dialects of OpenAI, Cohere and Hugging Face's
// text-embeddings-inference (TEI). Any thread; no shared state.
#pragma once

#include "proto/embeddings/strings.h"
#include "proto/model/of_text.h"

typedef enum {
    ASK_OPENAI_EMBEDDINGS,
    ASK_COHERE_RERANK,
    ASK_EMBED,
    ASK_RERANK, // becomes ASK_COHERE_RERANK if the body has "documents"
    ASK_PREDICT,
    ASK_SIMILARITY,
    ASK_TOKENIZE,
    ASK_BY_KIND, // becomes the one that suits the body and the model
} Ask;

typedef enum { SCORES_BY_MODEL, SCORES_RAW, SCORES_SIGMOID, SCORES_SOFTMAX } Scoring;

// Start from a zeroed one with its `ask`, and end with text_request_clear.
typedef struct {
    Ask ask;
    Model *model;           // owned
    const char *model_name; // as the client spelt it
    TextInput *inputs;      // to rerank, pairs of the query and a document
    size_t count;
    const char *field; // that holds the inputs
    TextRules rules;

    // About the answer.
    size_t dimensions, best; // how many of a vector's values, and of the ranked entries
    Scoring scoring;
    bool normalises, is_base64, returns_texts, is_batch;

    Pool pool;
} TextRequest;

// Gives a new reference to the model with that name, or if it is NULL to the only one, that does
// one of `tasks`.
typedef Model *FindTextModel(void *context, const char *name, TextTask tasks, Error *error);

// Nothing in the request points into the body.
bool text_request_read(Body body, FindTextModel *find, void *context, TextRequest *request,
                       Error *error);

void text_request_clear(TextRequest *request);
