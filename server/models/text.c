// Gives the reader of text models the operator's options, and a folder that may be on the hub.
#include "server/models/text.h"

#include <stdlib.h>

#include "compute/base/checked.h"
#include "proto/model/of_text.h"
#include "proto/transformers/modules.h"

static bool read_choice(const ModelOptions *options, Option option, const char *const *choices,
                        size_t count, size_t *index, Error *error) {
    const char *name = OPTION_NAMES[option], *given = option_value(options, option);
    *index = 0;
    while (given && *index < count && strcmp(given, choices[*index]) != 0)
        ++*index;
    return *index < count || fail(error, ERROR_INVALID_VALUE, name, "%s is \"%s\"; use one of %s",
                                  name, given, list_names(choices, count).text);
}

static bool read_options(const ModelOptions *given, TextOptions *options, Error *error) {
    static const char *const FLAGS[] = {"false", "true"};
    size_t pooling, takes_ids;
    if (!read_choice(given, OPTION_POOLING, POOLING_NAMES + POOLING_MEAN,
                     POOLING_COUNT - POOLING_MEAN, &pooling, error) ||
        !read_choice(given, OPTION_TOKEN_INPUT, FLAGS, COUNT_OF(FLAGS), &takes_ids, error))
        return false;
    const char *limit = given->values[OPTION_MAX_TOKENS];
    *options = (TextOptions){
        .weights = given->weights,
        .precision = given->precision,
        .pooling = option_value(given, OPTION_POOLING) ? POOLING_MEAN + pooling : POOLING_DEFAULT,
        .max_tokens = limit[strspn(limit, "0123456789")] ? 0 : strtoul(limit, NULL, 10),
        .token_input = takes_ids,
    };
    return !*limit || options->max_tokens ||
           fail(error, ERROR_INVALID_VALUE, "max_tokens",
                "max_tokens is \"%s\", but must be a whole number above 0", limit);
}

static bool lists(void *folder, const char *name) {
    return folder_has(folder, name);
}

static bool fetch(void *context, const char *name, Error *error) {
    const Folder *folder = context;
    return !folder->hub || hub_fetch(folder->hub, name, HUB_OPTIONAL, error);
}

static bool vouch(void *context, const char *name, Error *error) {
    const Folder *folder = context;
    return !folder->hub || hub_vouch(folder->hub, name, error);
}

static void add_to_revision(void *context, const void *bytes, size_t size) {
    Folder *folder = context;
    folder->revision = checksum_add(folder->revision, bytes, size);
}

Model *text_model_read(const char *name, Folder *folder, const ModelOptions *options,
                       Error *error) {
    ModelFiles files = {folder->path, lists, fetch, vouch, add_to_revision, folder};
    TextOptions chosen;
    return read_options(options, &chosen, error)
               ? model_read_text(name, &files, &chosen, option_value(options, OPTION_PRECISION),
                                 error)
               : NULL;
}
