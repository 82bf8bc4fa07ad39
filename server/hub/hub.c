// Chooses between the hub and the cache, for a revision and for each file.
#include "server/hub/internal.h"

#include <errno.h>
#include <unistd.h>

#include "compute/base/memory.h"

// The length of the organisation's or the model's name that `text` begins with; 0 if it is none.
static size_t part_length(const char *text) {
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    bool is_valid = length && length <= LONGEST_ID_PART && !strchr(".-", text[0]) &&
                    !strchr(".-", text[length - 1]) && !memmem(text, length, "--", 2) &&
                    !memmem(text, length, "..", 2);
    return is_valid ? length : 0;
}

bool hub_is_id(const char *id) {
    const char *slash = id + part_length(id);
    if (slash == id || *slash != '/')
        return false;
    const char *end = slash + 1 + part_length(slash + 1);
    return end > slash + 1 && (!*end || (*end == '@' && cache_accepts_name(end + 1)));
}

static bool ask_hub(HubRepository *repository, bool is_cached) {
    Error *why = &repository->why_only_cache;
    if (repository->settings.is_offline)
        return fail(why, ERROR_NOT_FOUND, NULL, "HF_HUB_OFFLINE forbids a download");
    if ((repository->web = web_open(&repository->settings, why)) &&
        remote_list(repository, is_cached, why))
        return true;
    web_close(repository->web);
    repository->web = NULL;
    return false;
}

static bool fall_back(HubRepository *repository, bool is_cached, Error *error) {
    const Error *why = &repository->why_only_cache;
    if (!is_cached && repository->settings.is_offline)
        return fail(error, why->code, NULL, "%s@%s is not in the cache in %s, and %s",
                    repository->model, repository->revision, repository->settings.cache,
                    why->message);
    if (!is_cached) {
        *error = *why;
        return false;
    }
    if (!repository->settings.is_offline)
        LOG(repository->log, LOG_WARNING, "using_cache", {"model", .text = repository->model},
            {"reason", .text = why->message});
    buffer_clear(&repository->names);
    cache_list(&repository->cache, &repository->names);
    return true;
}

static bool resolve(HubRepository *repository, const char *id, Error *error) {
    if (!hub_is_id(id))
        return fail(error, ERROR_INVALID_VALUE, NULL,
                    "\"%s\" is not a hub id of the form org/name[@revision]", id);
    int length = (int)strcspn(id, "@");
    snprintf(repository->model, sizeof repository->model, "%.*s", length, id);
    snprintf(repository->revision, sizeof repository->revision, "%s",
             id[length] ? id + length + 1 : "main");
    if (!hub_settings_read(&repository->settings, error))
        return false;
    if (strlen(repository->settings.cache) > LONGEST_CACHE_PATH)
        return fail(error, ERROR_INVALID_VALUE, NULL, "the path of the hub's cache is too long");

    bool is_cached = cache_open(&repository->cache, repository->settings.cache, repository->model,
                                repository->revision);
    if (!ask_hub(repository, is_cached) && !fall_back(repository, is_cached, error))
        return false;
    repository->folder = cache_snapshot(&repository->cache, "");
    const Buffer *names = &repository->names;
    for (size_t at = 0; at < names->size; at += strlen(names->bytes + at) + 1)
        buffer_append(&repository->offsets, &at, sizeof at);
    return (!names->failed && !repository->offsets.failed) || fail_out_of_memory(error);
}

HubRepository *hub_open(const char *id, const Log *log, Error *error) {
    HubRepository *repository = memory_alloc_zeroed(sizeof *repository);
    if (!repository) {
        error_set_out_of_memory(error);
        return NULL;
    }
    repository->log = log;
    if (resolve(repository, id, error))
        return repository;
    repository->has_failed = true;
    hub_close(repository);
    return NULL;
}

const char *hub_folder(const HubRepository *repository) {
    return repository->folder.text;
}

const char *hub_commit(const HubRepository *repository) {
    return repository->cache.commit;
}

size_t hub_file_count(const HubRepository *repository) {
    return repository->offsets.size / sizeof(size_t);
}

const char *hub_file_name(const HubRepository *repository, size_t index) {
    return repository->names.bytes + ((const size_t *)repository->offsets.bytes)[index];
}

bool hub_has(const HubRepository *repository, const char *name) {
    for (size_t i = 0; i < hub_file_count(repository); i++)
        if (strcmp(hub_file_name(repository, i), name) == 0)
            return true;
    return false;
}

static bool do_without(const HubRepository *repository, const char *name, HubNeed need,
                       Error *error) {
    const HubCache *cache = &repository->cache;
    // The mark only saves a warning later, so a cache that cannot be written is no failure.
    if (repository->web)
        cache_note_absent(cache, name);
    if (repository->web || cache_knows_absent(cache, name))
        return need == HUB_OPTIONAL ||
               fail(error, ERROR_NOT_FOUND, NULL, "%s has no file %s", repository->model, name);
    if (need == HUB_REQUIRED)
        return fail(error, ERROR_NOT_FOUND, NULL, "%s of %s is not in the cache, and %s", name,
                    repository->model, repository->why_only_cache.message);
    LOG(repository->log, LOG_WARNING, "not_cached", {"model", .text = repository->model},
        {"file", .text = name}, {"reason", .text = "going on as if the model had no such file"});
    return true;
}

static bool fetch(const HubRepository *repository, const char *name, HubNeed need, Error *error) {
    if (!cache_accepts_name(name))
        return fail(error, ERROR_INVALID_VALUE, NULL, "\"%s\" is not a path inside the model %s",
                    name, repository->model);
    if (access(cache_snapshot(&repository->cache, name).text, F_OK) == 0)
        return true;
    if (repository->web && hub_has(repository, name))
        return download_file(repository, name, error);
    return do_without(repository, name, need, error);
}

bool hub_fetch(HubRepository *repository, const char *name, HubNeed need, Error *error) {
    bool done = fetch(repository, name, need, error);
    repository->has_failed |= !done;
    return done;
}

bool hub_vouch(const HubRepository *repository, const char *name, Error *error) {
    return repository->web || hub_has(repository, name) ||
           cache_knows_absent(&repository->cache, name) ||
           fail(error, ERROR_NOT_FOUND, NULL,
                "the cache may hold only a part of the model: it lacks %s, which changes the "
                "answers, and %s; start once with the hub, or name a folder that is whole",
                name, repository->why_only_cache.message);
}

void hub_close(HubRepository *repository) {
    if (!repository)
        return;
    if (repository->web && !repository->has_failed && access(repository->folder.text, F_OK) == 0 &&
        !cache_set_revision(&repository->cache, repository->revision))
        LOG(repository->log, LOG_WARNING, "not_cached", {"model", .text = repository->model},
            {"file", .text = path_of("refs/%s", repository->revision).text},
            {"reason", .text = strerror(errno)});
    web_close(repository->web);
    buffer_clear(&repository->names);
    buffer_clear(&repository->offsets);
    memory_free(repository);
}
