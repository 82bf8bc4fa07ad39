// WordPiece: takes the longest token that fits, again and again. If none does, the whole word is
// unknown.
#include "proto/tokeniser/subwords.h"

static bool cut_known(const Subwords *subwords, const Chars *word, Cutting *cutting) {
    const Vocabulary *vocabulary = &subwords->vocabulary;
    for (size_t at = 0, length = 0; at < word->count; at += length) {
        uint32_t id =
            vocabulary_longest_prefix(vocabulary, word->codes + at, word->count - at, &length);
        if (id == NO_ID)
            return false;
        cutting_add(cutting, id, chars_origin(word, at, at + length));
        vocabulary = &subwords->wordpiece.continuations;
    }
    return true;
}

static void cut(const Subwords *subwords, const Chars *word, Cutting *cutting) {
    size_t size_before = cutting->pieces.size;
    uint32_t id = subwords->unknown;
    if (word->count <= subwords->wordpiece.longest_word) {
        // Most words are one token.
        uint32_t whole = vocabulary_find(&subwords->vocabulary, word->codes, word->count);
        if (whole != NO_ID)
            id = whole;
        else if (cut_known(subwords, word, cutting))
            return;
    }
    cutting->pieces.size = size_before;
    cutting_add(cutting, id, chars_origin(word, 0, word->count));
}

bool wordpiece_read(const Setting *model, const Tables *tables, Subwords *subwords) {
    Setting prefix_setting = setting_member(model, "continuing_subword_prefix");
    Setting longest = setting_member(model, "max_input_chars_per_word");
    Vocabulary *all = &subwords->vocabulary;
    Source prefix;
    if (!setting_read_text(&prefix_setting, &prefix) ||
        !setting_read_number(&longest, UINT32_MAX, &subwords->wordpiece.longest_word) ||
        !tables_read_ids(tables, model, all))
        return false;
    if (!vocabulary_index(all))
        return fail_out_of_memory(model->error);
    for (size_t i = 0; i < vocabulary_count(all); i++) {
        const Entry *entry = vocabulary_entry(all, i);
        Source token = vocabulary_spelling(all, entry);
        if (token.size > prefix.size && memcmp(token.bytes, prefix.bytes, prefix.size) == 0)
            vocabulary_add(
                &subwords->wordpiece.continuations,
                (Source){.bytes = token.bytes + prefix.size, .size = token.size - prefix.size},
                entry->id);
    }
    subwords->cut = cut;
    return (vocabulary_index(&subwords->wordpiece.continuations) ||
            fail_out_of_memory(model->error)) &&
           subwords_read_unknown(model, subwords);
}
