// Keeps and compares only SHA-256 digests, so timing tells neither a key's bytes nor its length.
// No message quotes a word of the file or of the header: a misplaced one may be a key.
#include "server/transport/keys.h"

#include <ctype.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <string.h>

#include "server/transport/secret.h"

const char *const ROLE_NAMES[ROLE_COUNT] = {"admin", "run", "metrics"};

static const char FLAG[] = "--api-key-file", SCHEME[] = "Bearer ", BLANKS[] = " \t\r";

enum { WORD_KEY, WORD_NAME, WORD_ROLE, WORD_EXTRA, WORD_COUNT };

static bool digest_of(const char *key, size_t length, unsigned char digest[DIGEST_SIZE],
                      Error *error) {
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, key, length, digest) == 0 ||
           fail(error, ERROR_INTERNAL, NULL, "GnuTLS cannot compute SHA-256");
}

// `keys->count` if it is unknown.
static size_t find_digest(const Keys *keys, const unsigned char digest[DIGEST_SIZE]) {
    size_t found = keys->count;
    for (size_t i = 0; i < keys->count; i++)
        if (gnutls_memcmp(digest, keys->digests[i], DIGEST_SIZE) == 0)
            found = i;
    return found;
}

// ROLE_COUNT if it is none.
static Role find_role(const char *word) {
    Role role = 0;
    while (role < ROLE_COUNT && strcasecmp(word, ROLE_NAMES[role]) != 0)
        role++;
    return role;
}

// Those that are absent stay NULL. A word that starts with # ends the line.
static void split(char *line, char *words[WORD_COUNT]) {
    char *rest = NULL;
    for (size_t i = 0; i < WORD_COUNT; i++) {
        char *word = strtok_r(i == 0 ? line : NULL, BLANKS, &rest);
        if (!word || *word == '#')
            return;
        words[i] = word;
    }
}

// What is wrong with a line, or NULL.
static const char *find_fault(char *const words[WORD_COUNT]) {
    const char *name = words[WORD_NAME], *role = words[WORD_ROLE];
    for (const char *letter = words[WORD_KEY]; *letter; letter++)
        if (!isgraph((unsigned char)*letter))
            return "has a key that is not printable ASCII";
    if (name && strcasecmp(words[WORD_KEY], "Bearer") == 0)
        return "starts with the word Bearer, which belongs only in the header";
    if (words[WORD_EXTRA])
        return "has more than three words";
    if (name && strlen(name) >= KEY_NAME_SIZE)
        return "has a name of more than 64 bytes";
    if (role && find_role(role) == ROLE_COUNT)
        return "has a role that is not admin, run or metrics";
    // Taken as a name, it would leave the key an admin's.
    if (name && !role && find_role(name) != ROLE_COUNT && find_role(name) != ROLE_ADMIN)
        return "has a role where the name belongs";
    return NULL;
}

static bool read_line(Keys *keys, char *line, size_t number, Error *error) {
    char *words[WORD_COUNT] = {0};
    split(line, words);
    const char *key = words[WORD_KEY];
    if (!key)
        return true;
    const char *fault = find_fault(words);
    if (fault)
        return fail(error, ERROR_INVALID_VALUE, FLAG, "line %zu of %s %s; write KEY [NAME [ROLE]]",
                    number, FLAG, fault);
    if (keys->count == MAX_KEYS)
        return fail(error, ERROR_INVALID_VALUE, FLAG, "%s may hold at most %d keys", FLAG,
                    MAX_KEYS);
    Holder *holder = &keys->holders[keys->count];
    holder->role = words[WORD_ROLE] ? find_role(words[WORD_ROLE]) : ROLE_ADMIN;
    snprintf(holder->name, sizeof holder->name, "%s", words[WORD_NAME] ? words[WORD_NAME] : "");
    if (!digest_of(key, strlen(key), keys->digests[keys->count], error))
        return false;
    if (keys->holders[find_digest(keys, keys->digests[keys->count])].role != holder->role)
        return fail(error, ERROR_INVALID_VALUE, FLAG,
                    "line %zu of %s gives an earlier key another role; keep one of the two lines",
                    number, FLAG);
    keys->count++;
    return true;
}

bool keys_read(Keys *keys, const char *path, Error *error) {
    char *text = secret_read(path, FLAG, error);
    if (!text)
        return false;
    size_t size = strlen(text);
    bool valid = true;
    keys->count = 0;
    char *rest = text;
    for (size_t number = 1; rest && valid; number++)
        valid = read_line(keys, strsep(&rest, "\n"), number, error);
    explicit_bzero(text, size); // it is in pieces now
    secret_free(text);
    return valid &&
           (keys->count > 0 ||
            fail(error, ERROR_INVALID_VALUE, FLAG,
                 "cannot use %.200s as %s: it holds no key; write one a line", path, FLAG));
}

// NULL on failure.
static const char *find_given_key(const RequestHeaders *headers, Error *error) {
    const char *authorization = headers->values[HEADER_AUTHORIZATION];
    if (authorization && strncasecmp(authorization, SCHEME, strlen(SCHEME)) == 0)
        return authorization + strlen(SCHEME);
    if (headers->values[HEADER_API_KEY])
        return headers->values[HEADER_API_KEY];
    error_set(error, ERROR_UNAUTHORIZED, "Authorization", "%s Authorization: Bearer KEY",
              authorization ? "the header must have the word Bearer and then the key:"
                            : "this server needs a key; send the header");
    return NULL;
}

bool keys_check(const Keys *keys, const RequestHeaders *headers, Holder *holder, Error *error) {
    const char *key = find_given_key(headers, error);
    if (!key)
        return false;
    key += strspn(key, BLANKS);
    size_t length = strlen(key);
    while (length > 0 && strchr(BLANKS, key[length - 1]))
        length--;
    unsigned char digest[DIGEST_SIZE];
    if (!digest_of(key, length, digest, error))
        return false;
    size_t found = find_digest(keys, digest);
    if (found == keys->count)
        return fail(error, ERROR_UNAUTHORIZED, "Authorization",
                    "the key is wrong; send one from the server's %s", FLAG);
    *holder = keys->holders[found];
    return true;
}
