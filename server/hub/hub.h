// Fetches a model's files from the Hugging Face hub into the cache that huggingface_hub keeps.
//
// Every call blocks. A repository belongs to one thread, but threads and processes may share the
// cache.
#pragma once

#include <stddef.h>

#include "compute/base/error.h"
#include "server/observe/log.h"

typedef struct HubRepository HubRepository;

// Whether `id` has the form `org/name[@revision]`.
bool hub_is_id(const char *id);

// Settles which commit `id` means: by asking the hub, or else from the cache. Reads the HF_*
// variables. Progress, retries and a fall back on the cache go to `log`. NULL on failure.
HubRepository *hub_open(const char *id, const Log *log, Error *error);

// The snapshot in the cache. A fetched file is FOLDER/NAME, a symbolic link that leads out of it.
const char *hub_folder(const HubRepository *repository);
const char *hub_commit(const HubRepository *repository);

// The repository's files, such as "1_Pooling/config.json". Without the hub, those in the cache.
size_t hub_file_count(const HubRepository *repository);
const char *hub_file_name(const HubRepository *repository, size_t index);
bool hub_has(const HubRepository *repository, const char *name);

typedef enum { HUB_REQUIRED, HUB_OPTIONAL } HubNeed;

// Brings a file into the folder, unless it is there. An optional one that the repository lacks is
// no failure.
bool hub_fetch(HubRepository *repository, const char *name, HubNeed need, Error *error);

// Fails if it is unknown whether the repository has the file: the hub was not reached, and the
// cache has neither the file nor a mark of its absence.
bool hub_vouch(const HubRepository *repository, const char *name, Error *error);

// Call it as soon as all files are fetched; the folder stays. Unless a fetch failed, the cache now
// takes the revision to mean this commit, so a broken update never hides a whole older copy.
void hub_close(HubRepository *repository);
