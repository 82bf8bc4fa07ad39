// Every codec that this CPU runs agrees with the plain one, any bytes survive a round trip, and
// text decodes just when it measures well, to what a reading of one digit at a time gives.
#include <jansson.h>
#include <stdlib.h>

#include "proto/base64/base64.h"
#include "proto/base64/codec.h"
#include "tests/fuzz/support.h"

// Of just this size, so that a loop that writes a byte too many is caught.
static void *allocate(size_t size) {
    void *block = malloc(size); // NOLINT(clang-analyzer-optin.portability.UnixAPI): 0 is meant
    require(block);
    return block;
}

static void check_decoder(const Base64Codec *codec, const Source *input) {
    size_t groups = input->size / 4;
    const char *text = input->bytes + input->size % 4;
    uint8_t *expected = allocate(3 * groups), *bytes = allocate(3 * groups);
    size_t done = codec->decode(text, groups, bytes);
    require(done <= BASE64_PLAIN.decode(text, groups, expected));
    require(memcmp(bytes, expected, 3 * done) == 0);
    free(expected);
    free(bytes);
}

static void check_encoder(const Base64Codec *codec, const Source *input) {
    size_t groups = input->size / 3;
    const uint8_t *bytes = (const uint8_t *)input->bytes + input->size % 3;
    char *expected = allocate(4 * groups), *text = allocate(4 * groups);
    size_t done = codec->encode(bytes, groups, text);
    require(done <= BASE64_PLAIN.encode(bytes, groups, expected));
    require(memcmp(text, expected, 4 * done) == 0);
    free(expected);
    free(text);
}

static void check_round_trip(const Source *input) {
    size_t length = base64_length(input->size);
    char *text = allocate(length), *bytes = allocate(input->size);
    base64_encode(input->bytes, input->size, text);
    require(base64_decode(text, length, bytes, input->size));
    require(memcmp(bytes, input->bytes, input->size) == 0);
    free(text);
    free(bytes);
}

static void check_digits(const char *digits, const uint8_t *bytes, size_t size) {
    size_t count = 0;
    for (unsigned bits = 0, held = 0; *digits; digits++) {
        if (strchr("\r\n=", *digits))
            continue;
        const char *digit = strchr(BASE64_ALPHABET, *digits == '-'   ? '+'
                                                    : *digits == '_' ? '/'
                                                                     : *digits);
        require(digit);
        bits = bits << 6 | (digit - BASE64_ALPHABET);
        held += 6;
        if (held >= 8) {
            held -= 8;
            require(count < size && bytes[count++] == (uint8_t)(bits >> held));
        }
    }
    require(count == size);
}

// `digits` is the input without its escapes.
static void check_text(const Source *input, const char *digits) {
    Error error = {0};
    size_t size = base64_capacity(strcspn(digits, "="));
    bool valid = accepted(base64_measure(input->bytes, input->size, "data", &size, &error), &error);
    for (size_t tried = size - (size > 0); tried <= size + 1; tried++) {
        uint8_t *bytes = allocate(tried);
        bool decoded = base64_decode(input->bytes, input->size, bytes, tried);
        require(decoded == (valid && tried == size));
        if (decoded)
            check_digits(digits, bytes, size);
        free(bytes);
    }
}

void fuzz_one(const Source *input) {
    for (size_t i = 0; i < BASE64_CODEC_COUNT; i++) {
        if (BASE64_CODECS[i]->usable()) {
            check_decoder(BASE64_CODECS[i], input);
            check_encoder(BASE64_CODECS[i], input);
        }
    }
    check_round_trip(input);

    // Only the inside of a well-formed string ever gets as far as the decoder.
    Buffer quoted = {0};
    buffer_append_text(&quoted, "\"");
    buffer_append(&quoted, input->bytes, input->size);
    buffer_append_text(&quoted, "\"");
    json_t *string = json_loadb(quoted.bytes, quoted.size, JSON_DECODE_ANY, NULL);
    if (string)
        check_text(input, json_string_value(string));
    json_decref(string);
    buffer_clear(&quoted);
}
