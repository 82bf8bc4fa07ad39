// Copies a client's JSON into a form that every parser reads, keeping its layout.
#include "proto/v1/definition.h"

#include <stdlib.h>
#include <string.h>

static bool is_bare_word(const char *token) {
    token += *token == '-';
    return *token == 'N' || *token == 'I';
}

// The text is part of a valid document, and starts between tokens.
static void copy_quoting_words(Buffer *out, const char *text, const char *end) {
    Scanner scanner = {.at = text, .end = end};
    while (scan_peek(&scanner)) {
        const char *token = scanner.at;
        if (strchr("{}[],:", *token)) {
            scanner.at++;
        } else if (scan_scalar(&scanner) && is_bare_word(token)) {
            buffer_append(out, text, token - text);
            buffer_printf(out, "\"%.*s\"", (int)(scanner.at - token), token);
            text = scanner.at;
        }
    }
    buffer_append(out, text, end - text);
}

bool definition_is_saved(Body body) {
    size_t end = strlen(SAVED_CHECKSUM_END);
    return body.size >= SAVED_MEMBERS_AT &&
           memcmp(body.bytes, SAVED_CHECKSUM_START, SAVED_CHECKSUM_AT) == 0 &&
           memcmp(body.bytes + SAVED_MEMBERS_AT - end, SAVED_CHECKSUM_END, end) == 0 &&
           strspn(body.bytes + SAVED_CHECKSUM_AT, "0123456789abcdef") ==
               SAVED_MEMBERS_AT - end - SAVED_CHECKSUM_AT;
}

static bool copy_strictly(Buffer *out, Body body, json_t *root, Error *error) {
    if (!json_is_object(root))
        return fail(error, ERROR_INVALID_VALUE, NULL,
                    "a model must be a JSON object such as {\"steps\": [{\"op\": \"relu\"}]}");
    const char *members = definition_is_saved(body)
                              ? body.bytes + SAVED_MEMBERS_AT
                              : (const char *)memchr(body.bytes, '{', body.size) + 1;
    buffer_append_text(out, "{");
    if (json_object_size(root) > 0 && !json_object_get(root, "format_version"))
        buffer_printf(out, "\"format_version\": %d,", MODEL_FORMAT_VERSION);
    copy_quoting_words(out, members, body.bytes + body.size);
    return !out->failed || fail_out_of_memory(error);
}

Definition *definition_parse(Body body, Error *error) {
    Definition *definition = malloc(sizeof *definition);
    if (!definition) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *definition = (Definition){.references = 1};
    // The body is parsed as it came first, so that a syntax error has the client's line and column.
    Document given;
    Buffer *text = &definition->text;
    bool copied = document_parse(&given, body.bytes, body.size, error) &&
                  copy_strictly(text, body, given.root, error);
    document_clear(&given);
    if (copied && document_parse(&definition->document, text->bytes, text->size, error))
        return definition;
    definition_release(definition);
    return NULL;
}

Definition *definition_retain(Definition *definition) {
    if (definition)
        atomic_fetch_add(&definition->references, 1);
    return definition;
}

void definition_release(Definition *definition) {
    if (!definition || atomic_fetch_sub(&definition->references, 1) != 1)
        return;
    document_clear(&definition->document);
    buffer_clear(&definition->text);
    free(definition);
}
