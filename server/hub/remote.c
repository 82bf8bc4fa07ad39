// The hub's addresses, its listing, and what its refusals mean.
#include "server/hub/internal.h"

#include <ctype.h>
#include <unistd.h>

enum { MOST_TRIES = 5, FIRST_WAIT_US = 250000, SECONDS_BEFORE_CACHE = 2 };
enum { LARGEST_LISTING = 64 << 20 };

static Path escaped(const char *name, const char *kept) {
    Path result;
    char *out = result.text;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        out += isalnum(*at) || strchr(kept, *at) ? sprintf(out, "%c", *at)
                                                 : sprintf(out, "%%%02X", *at);
    *out = 0;
    return result;
}

Path remote_url(const HubRepository *repository, const char *file) {
    const char *endpoint = repository->settings.endpoint;
    if (file)
        return path_of("%s/%s/resolve/%s/%s", endpoint, repository->model, repository->cache.commit,
                       escaped(file, "-._~/").text);
    return path_of("%s/api/models/%s/revision/%s", endpoint, repository->model,
                   escaped(repository->revision, "-._~").text);
}

bool remote_will_retry(const HubRepository *repository, const WebAnswer *answer, int tries) {
    if (!answer->is_worth_retry || tries >= MOST_TRIES)
        return false;
    LOG(repository->log, LOG_WARNING, "download_retry", {"model", .text = repository->model},
        {"reason", .text = answer->problem});
    usleep(FIRST_WAIT_US << (tries - 1));
    return true;
}

void remote_report(const HubRepository *repository, const char *file, const WebAnswer *answer,
                   Error *error) {
    const char *model = repository->model, *endpoint = repository->settings.endpoint;
    const char *advice = repository->settings.token[0]
                             ? "check that HF_TOKEN is valid and may read it"
                             : "set HF_TOKEN to a token that may read it";
    bool is_refused = answer->status == 401 || answer->status == 403 || answer->status == 404;
    if (strcmp(answer->hub_error, "GatedRepo") == 0)
        error_set(error, ERROR_UNAUTHORIZED, NULL, "%s is gated: accept its terms at %s/%s, and %s",
                  model, endpoint, model, advice);
    else if (strcmp(answer->hub_error, "RevisionNotFound") == 0)
        error_set(error, ERROR_NOT_FOUND, NULL, "%s has no branch, tag or commit \"%s\"", model,
                  repository->revision);
    else if (is_refused && !file)
        error_set(error, ERROR_NOT_FOUND, NULL,
                  "%s is neither a path here nor a model at %s (%s): check the spelling; if it is "
                  "private, %s",
                  model, endpoint, answer->problem, advice);
    else if (is_refused)
        error_set(error, answer->status == 404 ? ERROR_NOT_FOUND : ERROR_UNAUTHORIZED, NULL,
                  "cannot download %s of %s (%s); if the model is private or gated, %s", file,
                  model, answer->problem, advice);
    else
        error_set(error, ERROR_INTERNAL, NULL, "cannot download %s%s%s from %s: %s",
                  file ? file : "", file ? " of " : "", model, endpoint, answer->problem);
}

static bool take_listing(void *context, const WebAnswer *answer, const char *bytes, size_t size) {
    (void)answer;
    Buffer *listing = context;
    buffer_append(listing, bytes, size);
    return !listing->failed && listing->size <= LARGEST_LISTING;
}

bool remote_list(HubRepository *repository, bool is_optional, Error *error) {
    Path url = remote_url(repository, NULL);
    Buffer listing = {0};
    WebRequest request = {
        .url = url.text,
        .seconds = is_optional ? SECONDS_BEFORE_CACHE : repository->settings.answer_seconds,
        .take = take_listing,
        .context = &listing,
    };
    WebAnswer answer;
    bool done;
    for (int tries = 1; !(done = web_ask(repository->web, &request, &answer)) && !is_optional &&
                        remote_will_retry(repository, &answer, tries);
         tries++)
        buffer_clear(&listing);
    if (done)
        done = hub_listing_read(&listing, repository->cache.commit, &repository->names, error);
    else
        remote_report(repository, NULL, &answer, error);
    buffer_clear(&listing);
    return done;
}
