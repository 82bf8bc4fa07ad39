// Keeps and compares only SHA-256 digests, so timing tells neither a key's bytes nor its length.
// No message quotes a key, right or wrong.
#include "server/http/keys.h"

#include <ctype.h>
#include <gnutls/crypto.h>
#include <string.h>

#include "server/http/secret.h"

static const char FLAG[] = "--api-key-file", SCHEME[] = "Bearer ", BLANKS[] = " \t\r";

// Returns the length that is left.
static size_t trim(const char **text) {
    *text += strspn(*text, BLANKS);
    size_t length = strlen(*text);
    while (length > 0 && strchr(BLANKS, (*text)[length - 1]))
        length--;
    return length;
}

static bool digest_of(const char *key, size_t length, unsigned char digest[DIGEST_SIZE],
                      Error *error) {
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, key, length, digest) == 0 ||
           fail(error, ERROR_INTERNAL, NULL, "GnuTLS cannot compute SHA-256");
}

static bool read_line(Keys *keys, const char *line, size_t number, Error *error) {
    size_t length = trim(&line);
    if (length == 0 || *line == '#')
        return true;
    for (size_t i = 0; i < length; i++)
        if (!isgraph((unsigned char)line[i]))
            return fail(error, ERROR_INVALID_VALUE, FLAG,
                        "line %zu of %s must be one key, in printable ASCII without spaces", number,
                        FLAG);
    if (keys->count == MAX_KEYS)
        return fail(error, ERROR_INVALID_VALUE, FLAG, "%s may hold at most %d keys", FLAG,
                    MAX_KEYS);
    return digest_of(line, length, keys->digests[keys->count++], error);
}

bool keys_read(Keys *keys, const char *path, Error *error) {
    char *text = secret_read(path, FLAG, error);
    if (!text)
        return false;
    size_t size = strlen(text);
    bool valid = true;
    Keys fresh = {0};
    char *rest = text;
    for (size_t number = 1; rest && valid; number++)
        valid = read_line(&fresh, strsep(&rest, "\n"), number, error);
    explicit_bzero(text, size); // it is in pieces now
    secret_free(text);
    if (!valid)
        return false;
    if (fresh.count == 0)
        return fail(error, ERROR_INVALID_VALUE, FLAG,
                    "cannot use %.200s as %s: it holds no key; write one a line", path, FLAG);
    *keys = fresh;
    return true;
}

bool keys_check(const Keys *keys, const char *authorization, Error *error) {
    if (!authorization)
        return fail(error, ERROR_UNAUTHORIZED, "Authorization",
                    "this server needs a key; send the header Authorization: Bearer KEY");
    if (strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return fail(
            error, ERROR_UNAUTHORIZED, "Authorization",
            "the header must have the word Bearer and then the key: Authorization: Bearer KEY");
    const char *key = authorization + strlen(SCHEME);
    size_t length = trim(&key);
    unsigned char digest[DIGEST_SIZE];
    if (!digest_of(key, length, digest, error))
        return false;
    bool known = false;
    for (size_t i = 0; i < keys->count; i++)
        known |= gnutls_memcmp(digest, keys->digests[i], DIGEST_SIZE) == 0;
    return known || fail(error, ERROR_UNAUTHORIZED, "Authorization",
                         "the key is wrong; send one from the server's %s", FLAG);
}
