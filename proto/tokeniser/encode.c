// Cuts a text or a pair to the limit, and puts the special tokens around it.
#include "proto/tokeniser/internal.h"

#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/text/utf8.h"

typedef struct {
    const Tokeniser *tokeniser;
    const TokeniserInput *input;
    Source texts[2];
    Reading readings[2];
    size_t kept[2];
    Chars spelling; // of the token whose offsets are being trimmed
    Error *error;
} Encoding;

static bool check_text(Source text, Error *error) {
    if (text.size > INT32_MAX)
        return fail(error, ERROR_TOO_LARGE, NULL, "a text must be smaller than 2 GiB");
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    const uint8_t *fault = text.size ? u8_check(bytes, text.size) : NULL;
    return !fault || fail(error, ERROR_INVALID_VALUE, NULL, "the text is not UTF-8, at byte %td",
                          fault - bytes);
}

static bool read_text(Encoding *encoding, size_t which, size_t wanted) {
    return pipeline_read(encoding->tokeniser, encoding->texts[which], wanted,
                         encoding->input->cuts_left, &encoding->readings[which], encoding->error);
}

// Two long texts share the room equally, and the longer gets an odd token. This reads on until it
// is known which that is.
static bool settle_longer(Encoding *encoding) {
    const Reading *readings = encoding->readings;
    size_t shorter = encoding->texts[1].size < encoding->texts[0].size;
    if (!readings[0].is_whole && !readings[1].is_whole && !read_text(encoding, shorter, SIZE_MAX))
        return false;
    size_t whole = readings[1].is_whole, other = !whole;
    return readings[other].is_whole || readings[other].count > readings[whole].count ||
           read_text(encoding, other, readings[whole].count + 1);
}

static bool share_room(Encoding *encoding, size_t room) {
    const Reading *readings = encoding->readings;
    if (room % 2 && size_min(readings[0].count, readings[1].count) > room / 2 &&
        !settle_longer(encoding))
        return false;
    size_t shorter = readings[0].count > readings[1].count, longer = !shorter;
    encoding->kept[shorter] = size_min(readings[shorter].count, room / 2);
    encoding->kept[longer] = size_min(readings[longer].count, room - encoding->kept[shorter]);
    return true;
}

static ByteRange trim(Encoding *encoding, Source text, Piece piece, bool is_first) {
    if (!piece.is_added) {
        Source spelling = tokeniser_spell(encoding->tokeniser, piece.id);
        encoding->spelling.count = 0;
        chars_decode(&encoding->spelling, spelling.bytes, 0, spelling.size);
        count_blanks(&encoding->spelling, &piece.spaces_before, &piece.spaces_after);
    }
    ByteRange origin = piece.origin;
    if ((is_first || origin.start == 0) && piece.spaces_before == 1 &&
        encoding->tokeniser->framing.keeps_first_space)
        piece.spaces_before = 0;
    while (piece.spaces_before && origin.start < origin.stop)
        piece.spaces_before -=
            ++origin.start == origin.stop || !utf8_is_continuation(text.bytes[origin.start]);
    while (piece.spaces_after && origin.start < origin.stop)
        piece.spaces_after -= !utf8_is_continuation(text.bytes[--origin.stop]);
    return origin;
}

static void write_text(Encoding *encoding, const Part *part, Tokens *result) {
    size_t which = part->kind == PART_PAIR, kept = encoding->kept[which];
    const Reading *reading = &encoding->readings[which];
    size_t first = encoding->input->cuts_left ? reading->count - kept : 0;
    for (size_t i = 0; i < kept; i++) {
        Piece piece = ((const Piece *)reading->pieces.bytes)[first + i];
        if (encoding->tokeniser->framing.trims_offsets)
            piece.origin = trim(encoding, encoding->texts[which], piece, i == 0);
        result->tokens[result->count++] =
            (Token){piece.id, piece.origin.start, piece.origin.stop, part->type, which, false};
    }
    result->was_cut |= kept < reading->count;
}

static bool encode(Encoding *encoding, Tokens *result) {
    const TokeniserInput *input = encoding->input;
    bool is_pair = input->pair.bytes != NULL;
    size_t special =
        input->omits_special_tokens ? 0 : encoding->tokeniser->facts.special_tokens[is_pair];
    if (input->max_tokens && input->max_tokens < special)
        return fail(encoding->error, ERROR_INVALID_VALUE, NULL,
                    "a limit of %zu tokens leaves no room for the model's %zu special tokens",
                    input->max_tokens, special);
    size_t room = input->max_tokens ? input->max_tokens - special : SIZE_MAX;
    encoding->readings[1].is_whole = true;
    // One token more than fits shows that the text was cut.
    for (size_t which = 0; which <= is_pair; which++)
        if (!check_text(encoding->texts[which], encoding->error) ||
            !read_text(encoding, which, size_add(room, 1)))
            return false;
    if (!share_room(encoding, room))
        return false;

    size_t count = special + encoding->kept[0] + encoding->kept[1];
    if (!(result->tokens = memory_alloc(count * sizeof(Token))))
        return fail_out_of_memory(encoding->error);
    const Frame *frame = &encoding->tokeniser->framing.frames[is_pair];
    for (const Part *part = frame->parts; part < frame->parts + frame->count; part++) {
        if (part->kind != PART_SPECIAL)
            write_text(encoding, part, result);
        else if (special)
            result->tokens[result->count++] =
                (Token){.id = part->id, .type = part->type, .is_special = true};
    }
    return !encoding->spelling.failed || fail_out_of_memory(encoding->error);
}

bool tokeniser_encode(const Tokeniser *tokeniser, const TokeniserInput *input, Tokens *result,
                      Error *error) {
    Encoding encoding = {tokeniser, input, {input->text, input->pair}, .error = error};
    *result = (Tokens){0};
    bool done = encode(&encoding, result);
    if (!done) {
        memory_free(result->tokens);
        *result = (Tokens){0};
    }
    buffer_clear(&encoding.readings[0].pieces);
    buffer_clear(&encoding.readings[1].pieces);
    chars_free(&encoding.spelling);
    return done;
}
