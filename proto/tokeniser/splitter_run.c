// Sends each word through the remaining passes as soon as it is found, so no list of words is kept.
#include "proto/tokeniser/splitter.h"

#include <unistr.h>

static void run_pass(Splitting *splitting, size_t number, Chars text);

static bool find_delimiter(const Pass *pass, Matcher *matcher, const Chars *text, size_t from,
                           Match *match) {
    if (pass->pattern.code)
        return pattern_find(&pass->pattern, matcher, text, from, match);
    for (size_t at = from; at < text->count; at++) {
        uint32_t code = text->codes[at];
        if (pass->is_delimiter ? pass->is_delimiter(code) : code == pass->mark) {
            *match = (Match){at, at + 1};
            return true;
        }
    }
    return false;
}

static bool joins(DelimiterRule rule, bool after_delimiter, bool is_delimiter) {
    switch (rule) {
    case DELIMITER_ENDS_WORD: return is_delimiter && !after_delimiter;
    case DELIMITER_STARTS_WORD: return after_delimiter && !is_delimiter;
    case DELIMITER_RUNS_JOINED: return after_delimiter == is_delimiter;
    default: return false;
    }
}

// The text is a series of stretches, each a delimiter or not. One may join the word before it.
static void split(Splitting *splitting, size_t number, const Chars *text) {
    const Pass *pass = &splitting->splitter->passes[number];
    size_t word_start = 0;
    bool after_delimiter = false;
    Match next = {0, 0};
    for (size_t at = 0, end; at < text->count; at = end) {
        if (at == next.stop && !find_delimiter(pass, splitting->matcher, text, at, &next))
            next = (Match){text->count, text->count};
        end = at == next.start ? next.stop : next.start;
        bool is_delimiter = (at == next.start) != pass->is_inverted;
        if (!joins(pass->rule, after_delimiter, is_delimiter)) {
            run_pass(splitting, number + 1, chars_slice(text, word_start, at));
            word_start = is_delimiter && pass->rule == DELIMITER_REMOVED ? end : at;
        }
        after_delimiter = is_delimiter;
    }
    run_pass(splitting, number + 1, chars_slice(text, word_start, text->count));
}

// Printable Latin-1 stands for itself, and the other 68 bytes take U+0100 onwards in their order.
static uint32_t printable(uint8_t byte) {
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121 + (byte - 0x7F);
    return byte == 0xAD ? 0x143 : byte;
}

static void write_bytes(const Chars *text, Chars *out) {
    for (size_t i = 0; i < text->count; i++) {
        uint8_t bytes[4];
        int count = u8_uctomb(bytes, text->codes[i], sizeof bytes);
        for (int j = 0; j < count; j++)
            chars_push(out, printable(bytes[j]), text->origins[i]);
    }
}

static void run_pass(Splitting *splitting, size_t number, Chars text) {
    if (text.count == 0)
        return;
    if (number == splitting->splitter->count) {
        splitting->take_word(splitting->context, &text);
        return;
    }
    const Pass *pass = &splitting->splitter->passes[number];
    Chars *out = &splitting->buffers[number];
    out->count = 0;
    switch (pass->kind) {
    case PASS_SPLIT: split(splitting, number, &text); return;
    case PASS_MARK_SPACES:
        for (size_t i = 0; i < text.count; i++)
            chars_push(out, text.codes[i] == ' ' ? pass->mark : text.codes[i], text.origins[i]);
        break;
    case PASS_PREFIX:
        if (text.codes[0] != pass->mark && (!pass->only_first || text.origins[0].start == 0))
            chars_push(out, pass->mark, text.origins[0]);
        chars_append(out, &text);
        break;
    case PASS_BYTES: write_bytes(&text, out); break;
    }
    run_pass(splitting, number + 1, *out);
}

void splitter_run(Splitting *splitting, Chars text) {
    run_pass(splitting, 0, text);
}
