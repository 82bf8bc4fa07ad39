// Reads the whole data directory as it was at one moment, even while another process changes it.
#pragma once

#include <dirent.h>

#include "server/store/internal.h"

typedef struct {
    Snapshot *snapshot;  // with its models built
    Manifest manifest;   // that it was read by
    bool is_as_recorded; // the manifest lists just its files

    struct dirent **listing; // all that is in the directory
    size_t listing_count;
    FileRole *found; // those that could belong to a name, by space, name, kind and file
    size_t found_count;
} Scan;

// Takes over what has not changed from the store's snapshot, so it needs the writers' lock.
// Call scan_clear whether or not this succeeds. Damaged names are no failure.
bool scan_directory(const Store *store, Scan *scan, Error *error);
void scan_clear(Scan *scan);

// Logs the files that look like the store's but are not part of it, and returns their number.
size_t scan_report_strays(const Store *store, const Scan *scan);
