// Reads each kind of normaliser as a few rewrites, and runs them in turn.
#include "proto/tokeniser/normaliser.h"

#include <unicase.h>
#include <unictype.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

// What a map gives for a character that is to go.
#define REMOVED UINT32_MAX

static uint32_t clean_for_bert(uint32_t code) {
    enum { CONTROLS = UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf | UC_CATEGORY_MASK_Co };
    if (code >= ' ' && code < 0x7F)
        return code;
    if (code == '\t' || code == '\n' || code == '\r')
        return ' ';
    if (code == 0xFFFD || uc_is_general_category_withtable(code, CONTROLS))
        return REMOVED;
    return char_is_space(code) ? ' ' : code;
}

static uint32_t clean_for_nmt(uint32_t code) {
    static const uint32_t SPACES[] = {'\t',   '\n',   '\f',   '\r',   0x1680,
                                      0x200B, 0x200C, 0x200D, 0x200E, 0x200F,
                                      0x2028, 0x2029, 0x2581, 0xFEFF, 0xFFFD};
    for (size_t i = 0; i < COUNT_OF(SPACES); i++)
        if (code == SPACES[i])
            return ' ';
    return (code && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F ? REMOVED : code;
}

static uint32_t drop_nonspacing_marks(uint32_t code) {
    bool is_mark = code >= 0x80 && uc_is_general_category_withtable(code, UC_CATEGORY_MASK_Mn);
    return is_mark ? REMOVED : code;
}

static uint32_t drop_marks(uint32_t code) {
    return uc_is_general_category_withtable(code, UC_CATEGORY_MASK_M) ? REMOVED : code;
}

static void apply_map(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)matcher;
    for (size_t i = 0; i < in->count; i++) {
        uint32_t code = rewrite->map(in->codes[i]);
        if (code != REMOVED)
            chars_push(out, code, in->origins[i]);
    }
}

static bool is_chinese(uint32_t code) {
    static const uint32_t RANGES[][2] = {
        {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},   {0x20000, 0x2A6DF},
        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F},
    };
    for (size_t i = 0; i < COUNT_OF(RANGES) && code >= RANGES[i][0]; i++)
        if (code <= RANGES[i][1])
            return true;
    return false;
}

static void space_chinese(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)rewrite, (void)matcher;
    for (size_t i = 0; i < in->count; i++) {
        bool stands_alone = is_chinese(in->codes[i]);
        if (stands_alone)
            chars_push(out, ' ', in->origins[i]);
        chars_push(out, in->codes[i], in->origins[i]);
        if (stands_alone)
            chars_push(out, ' ', in->origins[i]);
    }
}

// Without regard to context: a final sigma gets no form of its own.
static void lower_case(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    enum { CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307 };
    (void)rewrite, (void)matcher;
    for (size_t i = 0; i < in->count; i++) {
        chars_push(out, uc_tolower(in->codes[i]), in->origins[i]);
        if (in->codes[i] == CAPITAL_I_WITH_DOT)
            chars_push(out, DOT_ABOVE, in->origins[i]);
    }
}

static void apply_form(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)matcher;
    normal_form_apply(rewrite->form, in, out);
}

static void apply_table(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)matcher;
    character_map_apply(&rewrite->table, in, out);
}

static void strip(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)matcher;
    size_t from = 0, to = in->count;
    while (rewrite->strips_left && from < to && char_is_space(in->codes[from]))
        from++;
    while (rewrite->strips_right && from < to && char_is_space(in->codes[to - 1]))
        to--;
    Chars kept = chars_slice(in, from, to);
    chars_append(out, &kept);
}

static void prepend(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    (void)matcher;
    chars_insert(out, &rewrite->content, in->origins[0]);
    chars_append(out, in);
}

static void replace(const Rewrite *rewrite, Matcher *matcher, const Chars *in, Chars *out) {
    size_t done = 0;
    for (Match match; pattern_find(&rewrite->pattern, matcher, in, done, &match);) {
        Chars before = chars_slice(in, done, match.start);
        chars_append(out, &before);
        chars_insert(out, &rewrite->content, in->origins[match.stop - 1]);
        done = match.stop;
    }
    Chars rest = chars_slice(in, done, in->count);
    chars_append(out, &rest);
}

Chars normaliser_apply(const Normaliser *normaliser, Matcher *matcher, Chars text,
                       Chars buffers[2]) {
    for (size_t i = 0; i < normaliser->count && text.count; i++) {
        const Rewrite *rewrite = &normaliser->rewrites[i];
        Chars *out = &buffers[i % 2];
        out->count = 0;
        rewrite->apply(rewrite, matcher, &text, out);
        text = *out;
    }
    return text;
}

// NULL if there is no room.
static Rewrite *add(const Setting *setting, Normaliser *normaliser, Rewrite rewrite) {
    if (normaliser->count == MAX_REWRITES) {
        setting_report(setting, "makes more than %d steps of normalising", MAX_REWRITES);
        return NULL;
    }
    normaliser->rewrites[normaliser->count] = rewrite;
    return &normaliser->rewrites[normaliser->count++];
}

static bool read_bert(const Setting *setting, Normaliser *normaliser) {
    bool cleans = true, spaces_chinese = true, lowers = true;
    if (!setting_read_flag(setting, "clean_text", &cleans) ||
        !setting_read_flag(setting, "handle_chinese_chars", &spaces_chinese) ||
        !setting_read_flag(setting, "lowercase", &lowers))
        return false;
    bool strips_accents = lowers;
    if (!setting_read_flag(setting, "strip_accents", &strips_accents))
        return false;
    const struct {
        bool is_wanted;
        Rewrite rewrite;
    } steps[] = {
        {cleans, {.apply = apply_map, .map = clean_for_bert}},
        {spaces_chinese, {.apply = space_chinese}},
        {strips_accents, {.apply = apply_form}},
        {strips_accents, {.apply = apply_map, .map = drop_nonspacing_marks}},
        {lowers, {.apply = lower_case}},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].is_wanted && !add(setting, normaliser, steps[i].rewrite))
            return false;
    return true;
}

static bool read_sequence(const Setting *setting, Normaliser *normaliser) {
    Setting list = setting_member(setting, "normalizers");
    bool done = setting_check_list(&list);
    for (size_t i = 0; done && i < json_array_size(list.json); i++) {
        Setting element = setting_element(&list, i);
        done = normaliser_read(&element, normaliser);
    }
    return done;
}

static Rewrite *last_of(Normaliser *normaliser) {
    return &normaliser->rewrites[normaliser->count - 1];
}

static bool read_strip(const Setting *setting, Normaliser *normaliser) {
    return setting_read_flag(setting, "strip_left", &last_of(normaliser)->strips_left) &&
           setting_read_flag(setting, "strip_right", &last_of(normaliser)->strips_right);
}

static bool read_prepend(const Setting *setting, Normaliser *normaliser) {
    Setting content = setting_member(setting, "prepend");
    return setting_read_chars(&content, &last_of(normaliser)->content);
}

static bool read_replace(const Setting *setting, Normaliser *normaliser) {
    Rewrite *rewrite = last_of(normaliser);
    Setting pattern = setting_member(setting, "pattern");
    Setting content = setting_member(setting, "content");
    if (!pattern_read(&pattern, &rewrite->pattern) ||
        !setting_read_chars(&content, &rewrite->content))
        return false;
    // Only a change of spaces leaves the solid characters as they were.
    Setting string = setting_member(&pattern, "String"), regex = setting_member(&pattern, "Regex");
    normaliser->looks_far |= !rewrite->content.count ||
                             !(setting_equals(&string, " ") || setting_equals(&regex, " {2,}") ||
                               setting_equals(&regex, "\\s+"));
    return true;
}

static bool read_table(const Setting *setting, Normaliser *normaliser) {
    Setting table = setting_member(setting, "precompiled_charsmap");
    return character_map_read(&table, &last_of(normaliser)->table);
}

// A kind's rewrite, if it has one, is added before `read` is called.
static const struct {
    const char *type, *members;
    bool (*read)(const Setting *setting, Normaliser *normaliser);
    Rewrite rewrite;
} KINDS[] = {
    {"Sequence", "normalizers", read_sequence, {0}},
    {"BertNormalizer", "clean_text handle_chinese_chars strip_accents lowercase", read_bert, {0}},
    {"NFD", "", NULL, {.apply = apply_form}},
    {"NFC", "", NULL, {.apply = apply_form, .form = {.is_composed = true}}},
    {"NFKD", "", NULL, {.apply = apply_form, .form = {.is_compatible = true}}},
    {"NFKC", "", NULL, {.apply = apply_form, .form = {true, true}}},
    {"Lowercase", "", NULL, {.apply = lower_case}},
    {"StripAccents", "", NULL, {.apply = apply_map, .map = drop_marks}},
    {"Nmt", "", NULL, {.apply = apply_map, .map = clean_for_nmt}},
    {"Strip", "strip_left strip_right", read_strip, {.apply = strip}},
    {"Prepend", "prepend", read_prepend, {.apply = prepend}},
    {"Replace", "pattern content", read_replace, {.apply = replace}},
    {"Precompiled", "precompiled_charsmap", read_table, {.apply = apply_table}},
};

bool normaliser_read(const Setting *setting, Normaliser *normaliser) {
    if (!setting->json)
        return true;
    Setting type = setting_member(setting, "type");
    size_t kind;
    return setting_choose(&type, KINDS, &kind) &&
           setting_check_members(setting, KINDS[kind].members) &&
           (!KINDS[kind].rewrite.apply || add(setting, normaliser, KINDS[kind].rewrite)) &&
           (!KINDS[kind].read || KINDS[kind].read(setting, normaliser));
}

void normaliser_free(Normaliser *normaliser) {
    for (size_t i = 0; i < normaliser->count; i++) {
        memory_free(normaliser->rewrites[i].table.block);
        pattern_free(&normaliser->rewrites[i].pattern);
        chars_free(&normaliser->rewrites[i].content);
    }
}
