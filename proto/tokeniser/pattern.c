// Runs patterns on PCRE2. They are written for Oniguruma, so what the two read differently is
// translated or refused.
#include "proto/tokeniser/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 32
#include <ctype.h>
#include <pcre2.h>

#include "compute/base/checked.h"
#include "proto/buffer.h"

const char BYTE_LEVEL_PATTERN[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

#define WORDS_AND_DIGITS(digits)                                                                   \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

// Any other pattern may look arbitrarily far, so a text must then be read whole.
static const char *const LOCAL_PATTERNS[] = {
    BYTE_LEVEL_PATTERN,
    (WORDS_AND_DIGITS("\\p{N}")),      // Qwen
    (WORDS_AND_DIGITS("\\p{N}{1,3}")), // Llama 3
    " {2,}",                           // converted SentencePiece models
    "\\s+",
};

// How PCRE2 spells what a backslash and `letter` mean to Oniguruma. NULL if it cannot.
static const char *translate_escape(char letter, bool in_class, char same[static 3]) {
    switch (letter) {
    case 's': return "\\p{White_Space}";
    case 'S': return "\\P{White_Space}";
    case 'w':
        return in_class ? "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
                        : "[\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\xB2\\xB3\\xB9\\xBC-\\xBE]";
    case 'W':
        return in_class ? NULL : "[^\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\xB2\\xB3\\xB9\\xBC-\\xBE]";
    }
    memcpy(same, (char[]){'\\', letter, 0}, 3);
    return letter && (!isalnum((unsigned char)letter) || strchr("AzdDpPfnrtx", letter)) ? same
                                                                                        : NULL;
}

// Nested classes, their intersections, "{,n}", "{n,m}+" and the flag for '.' all differ.
static bool starts_other_dialect(const char *at, bool in_class) {
    if (in_class)
        return *at == '[' || strncmp(at, "&&", 2) == 0;
    if (*at == '{')
        return at[1] == ',' || strncmp(at + 1 + strspn(at + 1, "0123456789,"), "}+", 2) == 0;
    return strncmp(at, "(*", 2) == 0 ||
           (strncmp(at, "(?", 2) == 0 && !strchr(":=!<>", at[2]) && strncmp(at, "(?i:", 4) != 0);
}

static bool translate(const Setting *setting, const char *at, Buffer *out) {
    for (bool in_class = false; *at; at++) {
        char same[3] = {*at};
        const char *spelling = same;
        if (*at == '\\')
            spelling = translate_escape(at[1], in_class, same);
        if (!spelling || starts_other_dialect(at, in_class))
            return setting_fail(setting, "is not supported from \"%.12s\" on", at);
        in_class = *at == '[' || (in_class && *at != ']');
        at += *at == '\\';
        buffer_append_text(out, spelling);
    }
    return !out->failed || fail_out_of_memory(setting->error);
}

static bool compile(const Setting *setting, const Chars *source, uint32_t options,
                    Pattern *pattern) {
    if (source->failed)
        return fail_out_of_memory(setting->error);
    int problem;
    PCRE2_SIZE place;
    pattern->code =
        pcre2_compile(source->codes, source->count, PCRE2_UTF | options, &problem, &place, NULL);
    uint32_t may_be_empty = true;
    if (!pattern->code)
        return setting_fail(setting, "is not a pattern that PCRE2 accepts (its error %d)", problem);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_MATCHEMPTY, &may_be_empty);
    // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    return !may_be_empty || setting_fail(setting, "matches an empty text, which is not supported");
}

bool pattern_compile(const Setting *setting, const char *expression, Pattern *pattern) {
    for (size_t i = 0; i < COUNT_OF(LOCAL_PATTERNS); i++)
        pattern->is_local |= strcmp(expression, LOCAL_PATTERNS[i]) == 0;
    Buffer translated = {0};
    Chars source = {0};
    bool done = translate(setting, expression, &translated);
    if (done) {
        chars_decode(&source, translated.bytes, 0, translated.size);
        done = compile(setting, &source, PCRE2_UCP | PCRE2_MULTILINE, pattern);
    }
    buffer_clear(&translated);
    chars_free(&source);
    return done;
}

bool pattern_read(const Setting *setting, Pattern *pattern) {
    if (!setting_check_members(setting, "String Regex"))
        return false;
    Setting regex = setting_member(setting, "Regex"), string = setting_member(setting, "String");
    Source text;
    if (regex.json)
        return setting_read_text(&regex, &text) &&
               (strlen(text.bytes) == text.size || setting_fail(&regex, "must not hold U+0000")) &&
               pattern_compile(&regex, text.bytes, pattern);
    Chars source = {0};
    bool done =
        setting_read_chars(&string, &source) && compile(&string, &source, PCRE2_LITERAL, pattern);
    pattern->is_local = source.count == 1;
    chars_free(&source);
    return done;
}

void pattern_free(Pattern *pattern) {
    pcre2_code_free(pattern->code);
}

bool pattern_find(const Pattern *pattern, Matcher *matcher, const Chars *text, size_t from,
                  Match *match) {
    if (!matcher->data)
        matcher->failed |= !(matcher->data = pcre2_match_data_create(1, NULL));
    if (matcher->failed || from == text->count)
        return false;
    // Checking the text again for each match would take quadratic time.
    int outcome = pcre2_match(pattern->code, text->codes, text->count, from, PCRE2_NO_UTF_CHECK,
                              matcher->data, NULL);
    matcher->failed = outcome < 0 && outcome != PCRE2_ERROR_NOMATCH;
    if (outcome < 0)
        return false;
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    *match = (Match){bounds[0], bounds[1]};
    return true;
}

void matcher_free(Matcher *matcher) {
    pcre2_match_data_free(matcher->data);
}
