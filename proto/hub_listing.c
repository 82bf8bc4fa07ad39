// Takes the commit and the files' names from the answer.
#include "proto/hub_listing.h"

#include "proto/json/loader.h"

bool hub_listing_read(const Buffer *answer, char commit[COMMIT_LENGTH + 1], Buffer *names,
                      Error *error) {
    json_t *root = loader_parse(answer->bytes, answer->size, JSON_DECODE_INT_AS_REAL, NULL);
    const char *hash = json_string_value(json_object_get(root, "sha"));
    json_t *files = json_object_get(root, "siblings");
    bool is_listing = hash && is_hex_digest(hash, COMMIT_LENGTH) && json_is_array(files);
    for (size_t i = 0; is_listing && i < json_array_size(files); i++) {
        const char *name =
            json_string_value(json_object_get(json_array_get(files, i), "rfilename"));
        if ((is_listing = name != NULL))
            buffer_append(names, name, strlen(name) + 1);
    }
    if (is_listing)
        memcpy(commit, hash, COMMIT_LENGTH + 1);
    json_decref(root);
    if (names->failed)
        return fail_out_of_memory(error);
    return is_listing || fail(error, ERROR_INVALID_DATA, NULL,
                              "the answer is not the hub's list of files; check HF_ENDPOINT");
}
