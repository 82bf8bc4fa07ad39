// Picks a codec, and handles what its loops do not: escapes, line breaks, padding and faults.
#include "proto/base64/base64.h"

#include "proto/base64/codec.h"
#include "proto/text/escape.h"

const Base64Codec *const BASE64_CODECS[] = {
#ifdef __x86_64__
    &BASE64_AVX512,
    &BASE64_AVX2,
#endif
#ifdef __aarch64__
    &BASE64_NEON,
#endif
    &BASE64_PLAIN,
};
const size_t BASE64_CODEC_COUNT = COUNT_OF(BASE64_CODECS);

static const Base64Codec *best_codec(void) {
    for (size_t i = 0; i + 1 < BASE64_CODEC_COUNT; i++)
        if (BASE64_CODECS[i]->usable())
            return BASE64_CODECS[i];
    return &BASE64_PLAIN;
}

void base64_encode(const void *bytes, size_t size, char *text) {
    const uint8_t *from = bytes;
    size_t groups = size / 3;
    size_t rest = size % 3;
    size_t done = best_codec()->encode(from, groups, text);
    BASE64_PLAIN.encode(from + 3 * done, groups - done, text + 4 * done);
    if (rest == 0)
        return;
    uint8_t last[3] = {0};
    memcpy(last, from + 3 * groups, rest);
    BASE64_PLAIN.encode(last, 1, text + 4 * groups);
    memset(text + 4 * groups + rest + 1, '=', 3 - rest);
}

typedef struct {
    uint8_t *bytes;
    size_t size; // still to be filled
} Output;

// Decodes whole groups while they are valid and fit. Returns the characters used.
static size_t decode_groups(const char *text, size_t length, Output *output) {
    size_t groups = size_min(length / 4, output->size / 3);
    size_t done = best_codec()->decode(text, groups, output->bytes);
    done += BASE64_PLAIN.decode(text + 4 * done, groups - done, output->bytes + 3 * done);
    output->bytes += 3 * done;
    output->size -= 3 * done;
    return 4 * done;
}

// Decodes what follows the whole groups, which is at most four characters.
static bool decode_end(const char *text, size_t length, const Output *output) {
    if (length == 0 || output->size == 0 || output->size > 2)
        return length == 0 && output->size == 0;
    while (length > 0 && text[length - 1] == '=')
        length--;
    char group[4] = {'A', 'A', 'A', 'A'};
    uint8_t bytes[3];
    memcpy(group, text, length);
    if (length != output->size + 1 || !BASE64_PLAIN.decode(group, 1, bytes))
        return false;
    memcpy(output->bytes, bytes, output->size);
    return true;
}

static bool is_line_break(uint32_t character) {
    return character == '\n' || character == '\r';
}

// Escaped text is copied here without its escapes, so that the codecs see long, clean runs.
typedef struct {
    size_t length;
    char text[4096];
} Pending;

// Returns how far it read, or NULL at something that cannot be base64.
static const char *fill_pending(Pending *pending, const char *at, const char *end) {
    size_t length = pending->length;
    while (at < end && length < sizeof pending->text) {
        if (*at == '\\') {
            uint32_t character;
            size_t taken = escape_read(at, end - at, &character);
            if (taken == 0 || character > 0x7F)
                return NULL;
            pending->text[length] = (char)character;
            length += !is_line_break(character);
            at += taken;
            continue;
        }
        size_t plain = escape_take_plain(at, size_min(end - at, sizeof pending->text - length),
                                         pending->text + length);
        if (plain == 0)
            return NULL;
        length += plain;
        at += plain;
    }
    pending->length = length;
    return at;
}

bool base64_decode(const char *text, size_t length, void *bytes, size_t size) {
    Output output = {bytes, size};
    const char *end = text + length;
    text += decode_groups(text, length, &output);
    Pending pending;
    pending.length = 0;
    while (text < end) {
        text = fill_pending(&pending, text, end);
        if (!text)
            return false;
        size_t used = decode_groups(pending.text, pending.length, &output);
        pending.length -= used;
        if (pending.length > 4)
            return false;
        memmove(pending.text, pending.text + used, pending.length);
    }
    return decode_end(pending.text, pending.length, &output);
}

static bool refuse_character(uint32_t character, size_t position, const char *field, Error *error) {
    if (character <= ' ' || character >= 0x7F)
        return fail(error, ERROR_INVALID_DATA, field,
                    "%s has U+%04X%s at character %zu, which is not base64", field, character,
                    character == ' ' ? " (a space, perhaps once a '+')" : "", position);
    return fail(error, ERROR_INVALID_DATA, field,
                "%s has '%c' at character %zu, which is not base64", field, (char)character,
                position);
}

bool base64_measure(const char *text, size_t length, const char *field, size_t *size,
                    Error *error) {
    if (length >= 5 && memcmp(text, "data:", 5) == 0)
        return fail(error, ERROR_INVALID_DATA, field,
                    "%s is a data: URL; send only the base64 that follows its comma", field);
    if (length >= 2 && memcmp(text, "b'", 2) == 0)
        return fail(
            error, ERROR_INVALID_DATA, field,
            "%s has Python's b'...' around it; use base64.b64encode(...).decode(), not str()",
            field);
    if (length >= 1 && *text == '[')
        return fail(error, ERROR_INVALID_DATA, field,
                    "%s is a list inside a string; leave out the quotes, as a string holds base64",
                    field);
    size_t digits = 0;
    size_t padding = 0;
    for (size_t at = 0, position = 1; at < length; position++) {
        uint32_t character = (uint8_t)text[at];
        at += character == '\\' || character > 0x7F
                  ? size_max(escape_read(text + at, length - at, &character), 1)
                  : 1;
        if (is_line_break(character))
            continue;
        if (character != '=' && (character > 0x7F || base64_values[character] == BASE64_INVALID))
            return refuse_character(character, position, field, error);
        if (character != '=' && padding > 0)
            return fail(error, ERROR_INVALID_DATA, field,
                        "%s goes on at character %zu, after its '=' padding; encode all the bytes "
                        "in one piece",
                        field, position);
        if (character != '=')
            digits++;
        else if (digits % 4 < 2 || digits % 4 + ++padding > 4)
            return fail(error, ERROR_INVALID_DATA, field,
                        "%s has '=' at character %zu, where no padding belongs", field, position);
    }
    if (digits % 4 == 1)
        return fail(error, ERROR_INVALID_DATA, field,
                    "%s has %zu base64 characters, which no whole number of bytes gives; it may "
                    "have been cut short",
                    field, digits);
    *size = base64_capacity(digits);
    return true;
}
