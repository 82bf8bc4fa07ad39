// Reads the added tokens, and finds them in a text.
#include "proto/tokeniser/added.h"

#include <unistr.h>

#include "compute/base/checked.h"

static void enlist(AddedTokens *added, AddedStage stage, const Chars *content, Buffer *spelling) {
    bool has_space = false, has_other = false;
    for (size_t i = 0; i < content->count; i++) {
        uint8_t bytes[4];
        buffer_append(spelling, bytes, u8_uctomb(bytes, content->codes[i], sizeof bytes));
        *(char_is_space(content->codes[i]) ? &has_space : &has_other) = true;
    }
    if (!content->count || spelling->failed)
        return;
    vocabulary_add(&added->stages[stage].numbers,
                   (Source){.bytes = spelling->bytes, .size = spelling->size},
                   added->tokens.size / sizeof(AddedToken));
    added->stages[stage].may_start[content->codes[0] & 0xFF] = true;
    added->longest = size_max(added->longest, content->count);
    added->may_join_words |= has_space && has_other;
}

// A token that is looked for in normalised text is normalised itself.
static bool add(AddedTokens *added, const Normaliser *normaliser, AddedStage stage, Source text,
                AddedToken token) {
    Chars content = {0}, buffers[2] = {0};
    Matcher matcher = {0};
    Buffer spelling = {0};
    chars_decode(&content, text.bytes, 0, text.size);
    Chars sought =
        stage == ADDED_RAW ? content : normaliser_apply(normaliser, &matcher, content, buffers);
    enlist(added, stage, &sought, &spelling);
    buffer_append(&added->tokens, &token, sizeof token);
    vocabulary_add(&added->ids, text, token.id);
    bool failed = content.failed || buffers[0].failed || buffers[1].failed || matcher.failed ||
                  spelling.failed || added->tokens.failed;
    chars_free(&content);
    chars_free(&buffers[0]);
    chars_free(&buffers[1]);
    matcher_free(&matcher);
    buffer_clear(&spelling);
    return !failed;
}

static bool read_token(const Setting *setting, const Vocabulary *known,
                       const Normaliser *normaliser, AddedTokens *added) {
    Setting content = setting_member(setting, "content"), stated = setting_member(setting, "id");
    AddedToken token = {0};
    Source text;
    bool is_special = false;
    if (!setting_check_members(setting,
                               "id content single_word lstrip rstrip normalized special __type") ||
        !setting_read_text(&content, &text) || !setting_read_flag(setting, "special", &is_special))
        return false;
    bool is_normalised = !is_special;
    if (!setting_read_flag(setting, "normalized", &is_normalised) ||
        !setting_read_flag(setting, "single_word", &token.is_whole_word) ||
        !setting_read_flag(setting, "lstrip", &token.takes_spaces_before) ||
        !setting_read_flag(setting, "rstrip", &token.takes_spaces_after))
        return false;
    if (!text.size)
        return true;
    token.id = vocabulary_find_text(known, text);
    if (token.id == NO_ID) {
        // `tokenizers` counts on, whatever the file says. The weights may follow either.
        uint32_t id = token.id = size_max(known->id_count, added->ids.id_count);
        if (stated.json && !setting_read_number(&stated, HIGHEST_ID, &id))
            return false;
        if (id != token.id)
            return setting_fail(&stated, "is %u, but the next free id is %u", id, token.id);
    }
    return add(added, normaliser, is_normalised ? ADDED_NORMALISED : ADDED_RAW, text, token) ||
           fail_out_of_memory(setting->error);
}

bool added_read(const Setting *list, const Vocabulary *known, const Normaliser *normaliser,
                AddedTokens *added) {
    for (size_t i = 0; i < json_array_size(list->json); i++) {
        Setting element = setting_element(list, i);
        if (!read_token(&element, known, normaliser, added))
            return false;
    }
    return (vocabulary_index(&added->ids) && vocabulary_index(&added->stages[ADDED_RAW].numbers) &&
            vocabulary_index(&added->stages[ADDED_NORMALISED].numbers)) ||
           fail_out_of_memory(list->error);
}

void added_free(AddedTokens *added) {
    buffer_clear(&added->tokens);
    vocabulary_free(&added->ids);
    for (size_t stage = 0; stage < ADDED_STAGE_COUNT; stage++)
        vocabulary_free(&added->stages[stage].numbers);
}

static bool touches_word(const Chars *text, Match match) {
    return (match.start && char_is_word(text->codes[match.start - 1])) ||
           (match.stop < text->count && char_is_word(text->codes[match.stop]));
}

// Spaces that an earlier token took, up to `taken`, are not looked at again.
static Match take_spaces(const AddedToken *token, const Chars *text, Match match, size_t taken) {
    if (token->takes_spaces_before) {
        match.start = size_max(match.start, taken);
        while (match.start > taken && char_is_space(text->codes[match.start - 1]))
            match.start--;
    }
    if (token->takes_spaces_after) {
        match.stop = size_max(match.stop, taken);
        while (match.stop < text->count && char_is_space(text->codes[match.stop]))
            match.stop++;
    }
    return match;
}

uint32_t added_next(const AddedTokens *added, AddedSearch *search) {
    const Chars *text = search->text;
    const Vocabulary *numbers = &added->stages[search->stage].numbers;
    const bool *may_start = added->stages[search->stage].may_start;
    for (size_t at = search->searched, length; at < text->count; at += length) {
        length = 1;
        if (!may_start[text->codes[at] & 0xFF])
            continue;
        uint32_t number =
            vocabulary_longest_prefix(numbers, text->codes + at, text->count - at, &length);
        if (number == NO_ID)
            continue;
        const AddedToken *token = (const AddedToken *)added->tokens.bytes + number;
        Match match = {at, at + length};
        if (token->is_whole_word && touches_word(text, match))
            continue;
        match = take_spaces(token, text, match, search->match.stop);
        if (match.start >= match.stop)
            continue;
        search->searched = at + length;
        search->match = match;
        return token->id;
    }
    return NO_ID;
}
