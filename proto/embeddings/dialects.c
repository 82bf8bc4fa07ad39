// What each dialect's clients expect of errors and of descriptions. Every error also has our
// `code`.
#include "proto/embeddings/reply.h"

static void write_member(Buffer *out, const char *before, const char *text) {
    buffer_append_text(out, before);
    buffer_append_json_string(out, text);
}

static bool is_overload(ErrorCode code) {
    return code == ERROR_QUEUE_FULL || code == ERROR_OUT_OF_MEMORY;
}

static bool is_unready(ErrorCode code) {
    return code == ERROR_LOADING || code == ERROR_DAMAGED || code == ERROR_STOPPING;
}

static bool is_our_fault(ErrorCode code) {
    return is_overload(code) || is_unready(code) || code == ERROR_INTERNAL;
}

void openai_write_error(Buffer *out, const Error *error) {
    write_member(out, "{\"error\":{\"message\":", error->message);
    write_member(
        out, ",\"type\":", is_our_fault(error->code) ? "server_error" : "invalid_request_error");
    if (*error->field)
        write_member(out, ",\"param\":", error->field);
    else
        buffer_append_text(out, ",\"param\":null");
    write_member(out, ",\"code\":", error_code_name(error->code));
    buffer_append_text(out, "}}\n");
}

// Cohere's clients read "message", and Jina's "detail".
void cohere_write_error(Buffer *out, const Error *error) {
    write_member(out, "{\"message\":", error->message);
    write_member(out, ",\"detail\":", error->message);
    write_member(out, ",\"code\":", error_code_name(error->code));
    buffer_append_text(out, "}\n");
}

void tei_write_error(Buffer *out, const Error *error) {
    write_member(out, "{\"error\":", error->message);
    write_member(out, ",\"error_type\":",
                 is_overload(error->code)    ? "Overloaded"
                 : is_unready(error->code)   ? "Unhealthy"
                 : is_our_fault(error->code) ? "Backend"
                                             : "Validation");
    write_member(out, ",\"code\":", error_code_name(error->code));
    buffer_append_text(out, "}\n");
}

// Replicas must agree, so there is no time of creation to give.
void openai_write_model(Buffer *out, const char *name) {
    write_member(out, "{\"id\":", name);
    buffer_append_text(out, ",\"object\":\"model\",\"created\":0,\"owned_by\":\"gemmd\"}");
}

static void write_model_type(Buffer *out, const TextModel *model) {
    if (model->task == TASK_EMBED) {
        write_member(out, "{\"embedding\":{\"pooling\":",
                     model->pooling == POOLING_LAST ? "last_token"
                                                    : text_model_pooling_name(model));
        buffer_append_text(out, "}}");
        return;
    }
    buffer_printf(out, "{\"%s\":{\"id2label\":{",
                  model->task == TASK_RERANK ? "reranker" : "classifier");
    for (size_t i = 0; i < model->width; i++) {
        buffer_printf(out, "%s\"%zu\":", i ? "," : "", i);
        buffer_append_json_string(out, model->labels[i]);
    }
    buffer_append_text(out, "},\"label2id\":{");
    for (size_t i = 0; i < model->width; i++) {
        write_member(out, i ? "," : "", model->labels[i]);
        buffer_printf(out, ":%zu", i);
    }
    buffer_append_text(out, "}}}");
}

void tei_write_info(Buffer *out, const Model *model, const TextLimits *limits) {
    const TextModel *text = model_as_text(model);
    const char *dtype = DTYPES[text->weights_dtype].numpy;
    write_member(out, "{\"model_id\":", model->name);
    write_member(out, ",\"model_sha\":", limits->revision);
    write_member(out, ",\"model_dtype\":", dtype ? dtype : dtype_name(text->weights_dtype));
    buffer_append_text(out, ",\"model_type\":");
    write_model_type(out, text);
    buffer_printf(out,
                  ",\"max_input_length\":%zu,\"max_batch_tokens\":%zu,\"max_client_batch_size\":%d,"
                  "\"max_concurrent_requests\":%zu,\"tokenization_workers\":%zu,"
                  "\"auto_truncate\":true,\"version\":\"" GEMMD_VERSION "\"}\n",
                  text->max_tokens, limits->max_batch_tokens, MAX_TEXTS, limits->max_queue,
                  limits->threads);
}
