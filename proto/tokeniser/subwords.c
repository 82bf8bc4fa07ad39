// Chooses the method, and reads what the methods share.
#include "proto/tokeniser/subwords.h"

#include <stdio.h>
#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

enum { WORDPIECE, BPE, UNIGRAM };

static const struct {
    const char *type, *members;
    SubwordsReader *read;
} METHODS[] = {
    [WORDPIECE] = {"WordPiece",
                   "vocab unk_token continuing_subword_prefix max_input_chars_per_word",
                   wordpiece_read},
    [BPE] = {"BPE",
             "vocab merges dropout unk_token continuing_subword_prefix end_of_word_suffix "
             "fuse_unk byte_fallback ignore_merges",
             bpe_read},
    [UNIGRAM] = {"Unigram", "vocab unk_id byte_fallback", unigram_read},
};

bool subwords_read(const Setting *model, const Tables *tables, Subwords *subwords) {
    // Older files leave the type out.
    Setting type = setting_member(model, "type");
    size_t method = tables->merges.bytes                     ? BPE
                    : json_object_get(model->json, "unk_id") ? UNIGRAM
                                                             : WORDPIECE;
    bool falls_back = false;
    subwords->unknown = NO_ID;
    if ((type.json && !setting_choose(&type, METHODS, &method)) ||
        !setting_check_members(model, METHODS[method].members) ||
        !setting_read_flag(model, "byte_fallback", &falls_back) ||
        !METHODS[method].read(model, tables, subwords))
        return false;
    for (unsigned byte = 0; byte < COUNT_OF(subwords->byte_ids); byte++) {
        char name[8];
        Source spelling = {.bytes = name, .size = snprintf(name, sizeof name, "<0x%02X>", byte)};
        subwords->byte_ids[byte] =
            falls_back ? vocabulary_find_text(&subwords->vocabulary, spelling) : NO_ID;
    }
    return true;
}

void subwords_free(Subwords *subwords) {
    vocabulary_free(&subwords->vocabulary);
    vocabulary_free(&subwords->wordpiece.continuations);
    buffer_clear(&subwords->bpe.merges);
    memory_free(subwords->bpe.slots);
    buffer_clear(&subwords->unigram.scores);
}

bool subwords_read_unknown(const Setting *model, Subwords *subwords) {
    Setting token = setting_member(model, "unk_token");
    Source spelling;
    if (!setting_read_text(&token, &spelling))
        return false;
    subwords->unknown = vocabulary_find_text(&subwords->vocabulary, spelling);
    return subwords->unknown != NO_ID ||
           setting_fail(&token, "is \"%s\", which the vocabulary lacks", spelling.bytes);
}

size_t subwords_spell_bytes(const Subwords *subwords, uint32_t code, uint32_t ids[4]) {
    uint8_t bytes[4];
    size_t count = u8_uctomb(bytes, code, sizeof bytes);
    for (size_t i = 0; i < count; i++)
        if ((ids[i] = subwords->byte_ids[bytes[i]]) == NO_ID)
            return 0;
    return count;
}
