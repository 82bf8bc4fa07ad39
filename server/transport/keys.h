// The API keys with their names and roles, and the search for a request's key among them.
#pragma once

#include <stddef.h>

#include "compute/base/error.h"
#include "server/transport/headers.h"

enum { MAX_KEYS = 256, DIGEST_SIZE = 32, KEY_NAME_SIZE = 65 };

typedef enum { ROLE_ADMIN, ROLE_RUN, ROLE_METRICS, ROLE_COUNT } Role;

extern const char *const ROLE_NAMES[ROLE_COUNT];

// Whom a key was given to.
typedef struct {
    Role role;
    char name[KEY_NAME_SIZE]; // may be empty
} Holder;

typedef struct {
    size_t count;
    unsigned char digests[MAX_KEYS][DIGEST_SIZE];
    Holder holders[MAX_KEYS];
} Keys;

// Each line is KEY [NAME [ROLE]]. A file without any key is an error.
bool keys_read(Keys *keys, const char *path, Error *error);

// Looks for the key of an Authorization header, or else of an api-key header.
bool keys_check(const Keys *keys, const RequestHeaders *headers, Holder *holder, Error *error);
