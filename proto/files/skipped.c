// Lists skipped tensors in the form in which an answer names them.
#include "proto/files/skipped.h"

bool skipped_add(Skipped *skipped, const char *key, const Error *reason, Error *error) {
    Buffer *json = &skipped->json;
    if (json->size == 0)
        skipped->first = *reason;
    buffer_append_text(json, json->size ? ",{\"key\":" : "{\"key\":");
    buffer_append_json_string(json, key);
    buffer_append_text(json, ",\"reason\":");
    buffer_append_json_string(json, reason->message);
    buffer_append_text(json, "}");
    return !json->failed || fail_out_of_memory(error);
}

Skipped skipped_take(Skipped *skipped) {
    Skipped taken = *skipped;
    *skipped = (Skipped){0};
    return taken;
}

void skipped_write(const Skipped *skipped, Buffer *out) {
    if (skipped->json.size == 0 || out->failed)
        return;
    out->size -= strlen("}\n");
    buffer_append_text(out, ",\"skipped\":[");
    buffer_append(out, skipped->json.bytes, skipped->json.size);
    buffer_append_text(out, "]}\n");
}
