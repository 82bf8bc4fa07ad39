// Finds the cache, the hub and the token.
#include "server/hub/settings.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compute/base/checked.h"

// The first of the two that is set and not empty. The second, an older name, may be NULL.
static const char *variable(const char *name, const char *older_name) {
    const char *value = getenv(name);
    if (value && *value)
        return value;
    return older_name ? variable(older_name, NULL) : NULL;
}

static bool is_true(const char *value) {
    static const char *const WORDS[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value && i < COUNT_OF(WORDS); i++)
        if (strcasecmp(value, WORDS[i]) == 0)
            return true;
    return false;
}

static long seconds_of(const char *name) {
    enum { USUAL = 10, LONGEST = 3600 };
    const char *value = variable(name, NULL);
    long seconds = value ? strtol(value, NULL, 10) : 0;
    return seconds > 0 ? (long)size_min(seconds, LONGEST) : USUAL;
}

// Writes `stated`, or else `base` and `rest`, with "~" as the home directory. False if it cannot.
static bool locate(char path[PATH_MAX], const char *stated, const char *base, const char *rest) {
    const char *start = stated ? stated : base, *home = "";
    if (start[0] == '~' && (start[1] == '/' || !start[1])) {
        const struct passwd *user = variable("HOME", NULL) ? NULL : getpwuid(getuid());
        home = user ? user->pw_dir : variable("HOME", NULL);
        start++;
    }
    return home && snprintf(path, PATH_MAX, "%s%s%s", home, start, stated ? "" : rest) < PATH_MAX;
}

// Without the white space that a pasted token often brings.
static void read_token(const char *home, char token[HUB_TOKEN_SIZE]) {
    _Static_assert(HUB_TOKEN_SIZE == 4096, "the formats state the size");
    const char *stated = variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    char path[PATH_MAX];
    if (stated && sscanf(stated, "%4095s", token) == 1)
        return;
    FILE *file =
        locate(path, variable("HF_TOKEN_PATH", NULL), home, "/token") ? fopen(path, "re") : NULL;
    if (!file || fscanf(file, "%4095s", token) != 1)
        token[0] = 0;
    if (file)
        fclose(file);
}

bool hub_settings_read(HubSettings *settings, Error *error) {
    const char *caches = variable("XDG_CACHE_HOME", NULL), *home = variable("HF_HOME", NULL);
    char usual_home[PATH_MAX];
    snprintf(usual_home, sizeof usual_home, "%s/huggingface", caches ? caches : "~/.cache");
    home = home ? home : usual_home;
    if (!locate(settings->cache, variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home, "/hub"))
        return fail(error, ERROR_INVALID_VALUE, NULL,
                    "there is no place for the hub's cache; set HF_HOME to a folder");

    const char *endpoint = variable("HF_ENDPOINT", NULL);
    snprintf(settings->endpoint, URL_SIZE, "%s", endpoint ? endpoint : "https://huggingface.co");
    for (size_t end = strlen(settings->endpoint); end && settings->endpoint[end - 1] == '/';)
        settings->endpoint[--end] = 0;
    settings->is_offline = is_true(variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
    settings->answer_seconds = seconds_of("HF_HUB_ETAG_TIMEOUT");
    settings->stall_seconds = seconds_of("HF_HUB_DOWNLOAD_TIMEOUT");
    settings->token[0] = 0;
    if (!settings->is_offline && !is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", NULL)))
        read_token(home, settings->token);
    return true;
}
