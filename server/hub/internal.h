// What the files of server/hub/ share.
#pragma once

#include "server/hub/cache.h"
#include "server/hub/hub.h"
#include "server/hub/web.h"

// The hub's limit for an organisation, and for a model.
enum { LONGEST_ID_PART = 96 };

struct HubRepository {
    char model[2 * LONGEST_ID_PART + 2], revision[LONGEST_HUB_NAME + 1];
    const Log *log;
    HubSettings settings;
    HubCache cache;
    Path folder;
    Web *web;              // NULL if only the cache serves
    Error why_only_cache;  // and then this says why
    Buffer names, offsets; // the files, and a size_t for where each name starts
    bool has_failed;
};

// The hub's address for the listing, or for one file of the commit.
Path remote_url(const HubRepository *repository, const char *file);

// After a failed request that was the `tries`th in a row: if another may help, logs and waits.
bool remote_will_retry(const HubRepository *repository, const WebAnswer *answer, int tries);

// Says what to do about a failed request. `file` may be NULL.
void remote_report(const HubRepository *repository, const char *file, const WebAnswer *answer,
                   Error *error);

// Sets the commit and the names. `is_optional` means that the cache can serve, so it waits little.
bool remote_list(HubRepository *repository, bool is_optional, Error *error);

// Puts a file into the snapshot.
bool download_file(const HubRepository *repository, const char *name, Error *error);
