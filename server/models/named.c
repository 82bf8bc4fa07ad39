// Tells what a source is, and hands its folder to the reader of that kind.
#include "server/models/named.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "proto/files/sniff.h"
#include "server/models/build.h"
#include "server/models/text.h"

static const char ONNX_ENDING[] = ".onnx";

typedef struct {
    const Config *config;
    const Log *log;
    char name[MAX_NAME_LENGTH + 2]; // one more, so that a long one is refused
    char source[PATH_MAX];
    ModelOptions options;

    char place[PATH_MAX]; // the folder's path, or the hub's id
    char file[PATH_MAX];  // of the ONNX file in the folder; empty until one is chosen
    Folder folder;
} NamedModel;

static bool exists(const char *path) {
    return stat(path, &(struct stat){0}) == 0;
}

// A name has no slash, so "./a=b.onnx" is a path.
static bool parse(NamedModel *named, Word given, Error *error) {
    char whole[PATH_MAX];
    if (snprintf(whole, sizeof whole, "%.*s", (int)given.length, given.text) >= PATH_MAX)
        return fail(error, ERROR_INVALID_VALUE, NULL, "it is too long");
    char *source = whole, *mark = strpbrk(whole, "=/?");
    if (mark && *mark == '=' && !exists(whole)) {
        snprintf(named->name, sizeof named->name, "%.*s", (int)(mark - whole), whole);
        source = mark + 1;
    }
    char *query = exists(source) ? NULL : strrchr(source, '?');
    if (query)
        *query++ = '\0';
    snprintf(named->source, sizeof named->source, "%s", source);
    return options_parse(&named->options, query ? query : "", error);
}

// Unless it was given a name.
static bool name_after(NamedModel *named, const char *path, Error *error) {
    if (*named->name)
        return models_check_name(named->name, error);
    const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    size_t length = strlen(last) - (name_ends_in(last, ONNX_ENDING) ? strlen(ONNX_ENDING) : 0);
    snprintf(named->name, sizeof named->name, "%.*s", (int)length, last);
    return models_check_name(named->name, error) ||
           fail(error, error->code, NULL, "%s; write NAME= before the source", error->message);
}

static bool open_on_disk(NamedModel *named, Error *error) {
    struct stat status;
    char copy[PATH_MAX];
    memcpy(copy, named->source, sizeof copy);
    snprintf(named->file, sizeof named->file, "%s", basename(copy));
    bool is_nameless = strcmp(named->file, ".") == 0 || strcmp(named->file, "..") == 0;
    if (!name_after(named, is_nameless && realpath(named->source, copy) ? copy : named->file,
                    error))
        return false;
    memcpy(copy, named->source, sizeof copy);
    bool is_folder = stat(copy, &status) == 0 && S_ISDIR(status.st_mode);
    snprintf(named->place, sizeof named->place, "%s", is_folder ? copy : dirname(copy));
    if (is_folder)
        *named->file = '\0';
    named->folder.path = named->place;
    return true;
}

static bool open_on_hub(NamedModel *named, Error *error) {
    const char *source = named->source, *colon = strchrnul(source, ':');
    snprintf(named->place, sizeof named->place, "%.*s", (int)(colon - source), source);
    snprintf(named->file, sizeof named->file, "%s", colon + (*colon == ':'));
    // "models/x.onnx" has the form of an id, but is a path that was mistyped.
    if (!hub_is_id(named->place) || name_ends_in(named->place, ONNX_ENDING))
        return fail(error, ERROR_NOT_FOUND, NULL,
                    "there is no such file or folder, and it is no id of the hub, which has the "
                    "form org/name[@revision][:path/x.onnx]");
    char id[PATH_MAX];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(source, "@:"), source);
    if (!name_after(named, *named->file ? named->file : id, error))
        return false;
    if (!(named->folder.hub = hub_open(named->place, named->log, error)))
        return false;
    named->folder.path = hub_folder(named->folder.hub);
    return true;
}

// External data lies beside the ONNX file, which may be in a subfolder.
static bool open_beside(void *context, const char *name, OnnxBytes *bytes, Error *error) {
    NamedModel *named = context;
    const char *slash = strrchr(named->file, '/');
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%.*s%.*s", slash ? (int)(slash + 1 - named->file) : 0, named->file,
             PATH_MAX, name);
    Source file = {0};
    bool mapped = folder_map(&named->folder, path, &file, error);
    *bytes = (OnnxBytes){file.bytes, file.size, .mapped = file.size > 0};
    return mapped;
}

static Model *read_onnx(NamedModel *named, Error *error) {
    Source file;
    if (!folder_map(&named->folder, named->file, &file, error) ||
        !sniff_model(file.bytes, file.size, &(FileFormat){0}, error))
        return NULL;
    OnnxSource source = {{file.bytes, file.size, .mapped = file.size > 0},
                         open_beside,
                         named,
                         .max_value_bytes = named->config->max_result};
    return build_onnx_model(named->name, source, &named->options, error);
}

static Model *read_model(NamedModel *named, Error *error) {
    Folder *folder = &named->folder;
    if (*named->file)
        return read_onnx(named, error);
    char other[PATH_MAX];
    bool has_config = folder_has(folder, "config.json");
    bool has_onnx = folder_find(folder, ONNX_ENDING, other);
    if (has_config && (!has_onnx || folder_find(folder, ".safetensors", (char[PATH_MAX]){0})))
        return text_model_read(named->name, folder, &named->options, error);
    if (folder_has(folder, ONNX_FILE)) {
        memcpy(named->file, ONNX_FILE, sizeof ONNX_FILE);
        return read_onnx(named, error);
    }
    if (has_onnx)
        error_set(error, ERROR_NOT_FOUND, NULL,
                  "it has neither safetensors nor " ONNX_FILE "; name a file, as in %.140s%c%.140s",
                  named->source, folder->hub ? ':' : '/', other);
    else
        error_set(error, ERROR_NOT_FOUND, NULL, "it has neither config.json nor " ONNX_FILE);
    return NULL;
}

static bool check_name_is_free(const NamedModel *named, Store *store, Error *error) {
    Snapshot *now = store_snapshot(store);
    bool is_taken = snapshot_find(now, MODEL_NAMES, named->name);
    snapshot_release(now);
    return !is_taken ||
           fail(error, ERROR_IN_USE, NULL,
                "an earlier model is called \"%s\" too; write NAME= before one of them",
                named->name);
}

// Requests may give a hub's id as it was written, or without its revision and file.
static bool add_aliases(const NamedModel *named, Models *models, Error *error) {
    char id[PATH_MAX];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(named->source, "@:"), named->source);
    return !named->folder.hub || (models_add_alias(models, named->source, named->name, error) &&
                                  models_add_alias(models, id, named->name, error));
}

static bool load(NamedModel *named, Word given, Store *store, Models *models, Error *error) {
    if (!parse(named, given, error) ||
        !(exists(named->source) ? open_on_disk : open_on_hub)(named, error) ||
        !check_name_is_free(named, store, error))
        return false;
    Model *model = read_model(named, error);
    Checksum revision =
        checksum_add_text(named->folder.revision, options_text(&named->options).text);
    bool pinned = folder_check(&named->folder, error) && model &&
                  add_aliases(named, models, error) &&
                  store_pin_model(store, model, revision, error);
    model_release(model);
    if (pinned)
        LOG(named->log, LOG_INFO, "loaded", {"model", .text = named->name},
            {"source", .text = named->source}, {"revision", .text = hex_text(revision).text});
    return pinned;
}

bool named_models_load(const Config *config, const Log *log, Store *store, Models *models,
                       Error *error) {
    for (size_t i = 0; i < config->models.count; i++) {
        Word given = config->models.words[i];
        NamedModel named = {config, .log = log};
        bool loaded = load(&named, given, store, models, error);
        folder_close(&named.folder);
        budget_trim();
        if (!loaded)
            return fail(error, error->code, "--model", "--model %.*s: %s",
                        (int)size_min(given.length, 120), given.text, error->message);
    }
    return true;
}
