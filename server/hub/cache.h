// One model's part of huggingface_hub's cache:
//
//   models--ORG--NAME/blobs/ETAG              a file's bytes
//                     snapshots/COMMIT/FILE   a link to its blob
//                     refs/REVISION           the commit that a branch or tag means
//                     .no_exist/COMMIT/FILE   an empty file for one that the commit lacks
//   .locks/models--ORG--NAME/ETAG.lock        held while that blob is written
#pragma once

#include <limits.h>

#include "proto/hub_listing.h"

// With these limits every path fits.
enum { LONGEST_CACHE_PATH = 2000, LONGEST_HUB_NAME = 500 };

typedef struct {
    char text[PATH_MAX];
} Path;

Path path_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct {
    Path model, locks;
    char commit[COMMIT_LENGTH + 1];
} HubCache;

// Whether a name from the hub or a model stays inside the folder that it is put in.
bool cache_accepts_name(const char *name);

// Sets the commit to the one that the cache has for `revision`. False if it has none.
bool cache_open(HubCache *cache, const char *root, const char *model, const char *revision);

// With a name of "", the snapshot's folder.
Path cache_snapshot(const HubCache *cache, const char *name);
Path cache_blob(const HubCache *cache, const char *etag);

// Appends the name of each file of the snapshot, with its terminator.
void cache_list(const HubCache *cache, Buffer *names);

// Waits for a blob's lock, unless `waits` is false. Returns a descriptor to close, or -1 and errno.
int cache_lock(const HubCache *cache, const char *etag, bool waits);

// These set errno on failure, and make the folders that they need.
int cache_open_file(const char *path, int flags);
bool cache_link(const HubCache *cache, const char *name, const char *etag);
bool cache_set_revision(const HubCache *cache, const char *revision);
bool cache_note_absent(const HubCache *cache, const char *name);

bool cache_knows_absent(const HubCache *cache, const char *name);
