// Turns rows into vectors, scores and rankings, and writes them.
#include "proto/embeddings/reply.h"

#include <math.h>
#include <stdlib.h>

#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "proto/base64/base64.h"
#include "proto/text/decimal.h"

typedef struct {
    Buffer *out;
    const TextRequest *request;
    const TextModel *model;
    const TextResult *result;
    size_t max_bytes;
    struct Ranked *ranking; // room for the inputs, or the labels
} Writer;

typedef struct Ranked {
    size_t index;
    float logit, score;
} Ranked;

static void put(const Writer *writer, const char *text) {
    buffer_append_text(writer->out, text);
}

static void put_count(const Writer *writer, const char *before, size_t count) {
    put(writer, before);
    buffer_append_unsigned(writer->out, count);
}

static void put_float(const Writer *writer, const char *before, float value) {
    put(writer, before);
    uint32_t code;
    memcpy(&code, &value, sizeof code);
    char *room = buffer_reserve(writer->out, DECIMAL_SIZE);
    if (room)
        writer->out->size += (size_t)(decimal_write(room, DTYPE_FP32, code) - room);
}

static void put_text(const Writer *writer, const char *before, Source text) {
    put(writer, before);
    buffer_append_json_bytes(writer->out, text.bytes, text.size);
}

static bool goes_on(const Writer *writer) {
    return !writer->out->failed && writer->out->size <= writer->max_bytes && pace();
}

// [item(0), item(1) and so on].
static void put_list(const Writer *writer, size_t count, void (*item)(const Writer *, size_t)) {
    put(writer, "[");
    for (size_t i = 0; i < count && goes_on(writer); i++) {
        put(writer, i ? "," : "");
        item(writer, i);
    }
    put(writer, "]");
}

static void put_model_and_usage(const Writer *writer) {
    put(writer, ",\"model\":");
    buffer_append_json_string(writer->out, writer->request->model_name);
    put_count(writer, ",\"usage\":{\"prompt_tokens\":", writer->result->token_count);
    put_count(writer, ",\"total_tokens\":", writer->result->token_count);
    put(writer, "}}");
}

static float *row_of(const Writer *writer, size_t index) {
    return (float *)writer->result->rows->data + index * writer->model->width;
}

// Vectors

static double dot(const float *a, const float *b, size_t size) {
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

void vector_normalise(float *vector, size_t size) {
    double norm = sqrt(dot(vector, vector, size));
    for (size_t i = 0; i < size && norm > 0; i++)
        vector[i] = (float)(vector[i] / norm);
}

static void put_vector(const Writer *writer, size_t index) {
    float *vector = row_of(writer, index);
    size_t size = writer->request->dimensions;
    if (writer->request->normalises)
        vector_normalise(vector, size);
    if (!writer->request->is_base64) {
        for (size_t i = 0; i < size; i++)
            put_float(writer, i ? "," : "[", vector[i]);
        put(writer, "]");
        return;
    }
    size_t length = base64_length(size * sizeof(float));
    put(writer, "\"");
    char *room = buffer_reserve(writer->out, length);
    if (room) {
        base64_encode(vector, size * sizeof(float), room);
        writer->out->size += length;
    }
    put(writer, "\"");
}

static void put_openai_embedding(const Writer *writer, size_t index) {
    put_count(writer, "{\"object\":\"embedding\",\"index\":", index);
    put(writer, ",\"embedding\":");
    put_vector(writer, index);
    put(writer, "}");
}

static void put_cosine(const Writer *writer, size_t index) {
    const float *own = row_of(writer, index), *source = row_of(writer, writer->request->count - 1);
    size_t size = writer->model->width;
    double norms = sqrt(dot(own, own, size) * dot(source, source, size));
    put_float(writer, "", norms > 0 ? (float)(dot(own, source, size) / norms) : 0);
}

// Scores

// By logit, as large ones all have a sigmoid of 1.
static int compare_ranks(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    return a->logit != b->logit ? (a->logit < b->logit) - (a->logit > b->logit)
                                : (a->index > b->index) - (a->index < b->index);
}

// Fills the ranking, and returns how much of it is wanted.
static size_t rank(const Writer *writer, const float *logits, size_t count) {
    Ranked *ranking = writer->ranking;
    Scoring scoring = writer->request->scoring;
    if (scoring == SCORES_BY_MODEL)
        scoring = writer->model->labels_are_apart ? SCORES_SIGMOID : SCORES_SOFTMAX;
    for (size_t i = 0; i < count; i++)
        ranking[i] = (Ranked){i, logits[i], logits[i]};
    qsort(ranking, count, sizeof *ranking, compare_ranks);
    double highest = ranking[0].logit, sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(logits[i] - highest);
    for (size_t i = 0; i < count && scoring != SCORES_RAW; i++) {
        double logit = ranking[i].logit;
        ranking[i].score =
            (float)(scoring == SCORES_SIGMOID ? 1 / (1 + exp(-logit)) : exp(logit - highest) / sum);
    }
    return size_min(count, writer->request->best);
}

static void put_ranked_document(const Writer *writer, size_t place) {
    const Ranked *ranked = &writer->ranking[place];
    bool is_cohere = writer->request->ask == ASK_COHERE_RERANK;
    put_count(writer, "{\"index\":", ranked->index);
    put_float(writer, is_cohere ? ",\"relevance_score\":" : ",\"score\":", ranked->score);
    if (writer->request->returns_texts)
        put_text(writer, is_cohere ? ",\"document\":{\"text\":" : ",\"text\":",
                 writer->request->inputs[ranked->index].pair);
    put(writer, writer->request->returns_texts && is_cohere ? "}}" : "}");
}

static void put_ranked_documents(const Writer *writer) {
    put_list(writer, rank(writer, row_of(writer, 0), writer->request->count), put_ranked_document);
}

static void put_ranked_label(const Writer *writer, size_t place) {
    put(writer, "{\"label\":");
    buffer_append_json_string(writer->out, writer->model->labels[writer->ranking[place].index]);
    put_float(writer, ",\"score\":", writer->ranking[place].score);
    put(writer, "}");
}

static void put_prediction(const Writer *writer, size_t index) {
    put_list(writer, rank(writer, row_of(writer, index), writer->model->width), put_ranked_label);
}

// Tokens

// The bytes that a token comes from. Its offsets count from the start of the prompt.
static void put_token_text(const Writer *writer, const Token *token, Source text) {
    const Prompt *prompt = writer->request->rules.prompt;
    size_t before = prompt ? prompt->text.size : 0;
    size_t start = size_max(token->start, before), stop = size_max(token->stop, start);
    Buffer joined = {0};
    Source own = {.bytes = text.bytes + (start - before), .size = stop - start};
    if (prompt && token->start < before) {
        buffer_append(&joined, prompt->text.bytes + token->start,
                      size_min(token->stop, before) - token->start);
        buffer_append(&joined, own.bytes, own.size);
        own = (Source){.bytes = joined.bytes, .size = joined.size};
        writer->out->failed |= joined.failed;
    }
    put_text(writer, ",\"text\":", own);
    buffer_clear(&joined);
}

static void put_tokens(const Writer *writer, size_t index) {
    const Tokens *tokens = &writer->result->tokens[index];
    put(writer, "[");
    for (size_t i = 0; i < tokens->count && (i % 256 || goes_on(writer)); i++) {
        const Token *token = &tokens->tokens[i];
        put_count(writer, i ? ",{\"id\":" : "{\"id\":", token->id);
        if (token->is_special) {
            put_text(writer, ",\"text\":", tokeniser_spell(writer->model->tokeniser, token->id));
            put(writer, ",\"special\":true,\"start\":null,\"stop\":null}");
            continue;
        }
        put_token_text(writer, token, writer->request->inputs[index].text);
        put_count(writer, ",\"special\":false,\"start\":", token->start);
        put_count(writer, ",\"stop\":", token->stop);
        put(writer, "}");
    }
    put(writer, "]");
}

static void put_answer(const Writer *writer) {
    size_t count = writer->request->count;
    switch (writer->request->ask) {
    case ASK_OPENAI_EMBEDDINGS:
        put(writer, "{\"object\":\"list\",\"data\":");
        put_list(writer, count, put_openai_embedding);
        put_model_and_usage(writer);
        break;
    case ASK_COHERE_RERANK:
        put(writer, "{\"results\":");
        put_ranked_documents(writer);
        put_model_and_usage(writer);
        break;
    case ASK_RERANK: put_ranked_documents(writer); break;
    case ASK_PREDICT:
        if (writer->request->is_batch)
            put_list(writer, count, put_prediction);
        else
            put_prediction(writer, 0);
        break;
    case ASK_SIMILARITY: put_list(writer, count - 1, put_cosine); break;
    case ASK_TOKENIZE: put_list(writer, count, put_tokens); break;
    default: put_list(writer, count, put_vector); break;
    }
    put(writer, "\n");
}

bool text_reply_write(Buffer *out, const TextRequest *request, const TextResult *result,
                      size_t max_bytes, Error *error) {
    const TextModel *model = model_as_text(request->model);
    Writer writer = {
        out,    request,   model,
        result, max_bytes, memory_alloc(size_max(request->count, model->width) * sizeof(Ranked))};
    if (!writer.ranking)
        return fail_out_of_memory(error);
    put_answer(&writer);
    memory_free(writer.ranking);
    if (out->size > max_bytes)
        return fail(error, ERROR_TOO_LARGE, request->field,
                    "the answer would pass the limit of --max-result; send fewer texts at a time");
    return !out->failed || fail_out_of_memory(error);
}
