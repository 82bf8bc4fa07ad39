// The variables that huggingface_hub reads, with its defaults.
#pragma once

#include <limits.h>

#include "compute/base/error.h"

enum { URL_SIZE = 4096, HUB_TOKEN_SIZE = 4096 };

typedef struct {
    char cache[PATH_MAX];
    char endpoint[URL_SIZE]; // without a final slash
    char token[HUB_TOKEN_SIZE];
    bool is_offline;
    long answer_seconds; // to wait for a listing or a file's size
    long stall_seconds;  // to wait for more of a file
} HubSettings;

bool hub_settings_read(HubSettings *settings, Error *error);
