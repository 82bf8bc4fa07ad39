// Byte-pair encoding: starts from characters, and merges the neighbours of the lowest rank until
// none can merge. A heap of the candidates keeps a long word from taking quadratic time.
#include "proto/tokeniser/subwords.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"

#define NONE UINT32_MAX

// A token of the word so far, in a linked list.
typedef struct {
    uint32_t id; // NO_ID once it has merged into the one before
    ByteRange origin;
    uint32_t previous, next;
} Symbol;

typedef struct {
    const Subwords *subwords;
    Symbol *symbols;
    uint64_t *heap; // a rank above the number of the left symbol, so the leftmost wins a tie
    size_t symbol_count, heap_size;
} Word;

static const Merge *merge_of(const Subwords *subwords, uint32_t rank) {
    return (const Merge *)subwords->bpe.merges.bytes + rank;
}

static uint32_t *slot_of(const Subwords *subwords, uint32_t left, uint32_t right) {
    for (size_t at = ((uint64_t)left << 32 | right) * 0x9E3779B97F4A7C15U >> 36;; at++) {
        uint32_t *slot = &subwords->bpe.slots[at & subwords->bpe.slot_mask];
        const Merge *merge = *slot ? merge_of(subwords, *slot - 1) : NULL;
        if (!merge || (merge->left == left && merge->right == right))
            return slot;
    }
}

// Offers the merge of a symbol with the next, if there is one.
static void offer(Word *word, uint32_t left) {
    if (left == NONE || word->symbols[left].next == NONE)
        return;
    const Symbol *symbol = &word->symbols[left];
    uint32_t slot = *slot_of(word->subwords, symbol->id, word->symbols[symbol->next].id);
    if (!slot)
        return;
    uint64_t candidate = (uint64_t)(slot - 1) << 32 | left;
    size_t at = word->heap_size++;
    for (; at && word->heap[(at - 1) / 2] > candidate; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = candidate;
}

static uint64_t take_best(Word *word) {
    uint64_t *heap = word->heap, best = heap[0], last = heap[--word->heap_size];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < word->heap_size; at = child) {
        child += child + 1 < word->heap_size && heap[child + 1] < heap[child];
        if (heap[child] >= last)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void merge_all(Word *word) {
    word->symbols[word->symbol_count - 1].next = NONE;
    for (size_t i = 0; i < word->symbol_count; i++)
        offer(word, i);
    while (word->heap_size) {
        uint64_t best = take_best(word);
        const Merge *merge = merge_of(word->subwords, best >> 32);
        uint32_t number = (uint32_t)best;
        Symbol *left = &word->symbols[number];
        // Either symbol may have merged with another since the offer.
        if (left->id != merge->left || left->next == NONE ||
            word->symbols[left->next].id != merge->right)
            continue;
        Symbol *right = &word->symbols[left->next];
        *left = (Symbol){
            merge->merged, {left->origin.start, right->origin.stop}, left->previous, right->next};
        right->id = NO_ID;
        if (left->next != NONE)
            word->symbols[left->next].previous = number;
        offer(word, left->previous);
        offer(word, number);
    }
}

static void add_symbol(Word *word, uint32_t id, ByteRange origin) {
    uint32_t number = word->symbol_count++;
    word->symbols[number] = (Symbol){id, origin, number ? number - 1 : NONE, number + 1};
}

// A character that has no id of any kind is dropped.
static void spell(Word *word, const Chars *text) {
    const Subwords *subwords = word->subwords;
    bool after_unknown = false;
    for (size_t i = 0; i < text->count; i++) {
        uint32_t ids[4] = {vocabulary_find(&subwords->vocabulary, &text->codes[i], 1)};
        size_t count = ids[0] != NO_ID ? 1 : subwords_spell_bytes(subwords, text->codes[i], ids);
        for (size_t j = 0; j < count; j++)
            add_symbol(word, ids[j], text->origins[i]);
        bool is_unknown = !count && subwords->unknown != NO_ID;
        if (is_unknown && after_unknown && subwords->bpe.joins_unknowns)
            word->symbols[word->symbol_count - 1].origin.stop = text->origins[i].stop;
        else if (is_unknown)
            add_symbol(word, subwords->unknown, text->origins[i]);
        after_unknown = is_unknown;
    }
}

static void cut(const Subwords *subwords, const Chars *text, Cutting *cutting) {
    uint32_t whole = subwords->bpe.prefers_whole_words
                         ? vocabulary_find(&subwords->vocabulary, text->codes, text->count)
                         : NO_ID;
    if (whole != NO_ID) {
        cutting_add(cutting, whole, chars_origin(text, 0, text->count));
        return;
    }
    size_t most = 0;
    for (size_t i = 0; i < text->count; i++)
        most += char_bytes(text->codes[i]);
    // Each merge takes one candidate from the heap and adds two at most.
    size_t heap_bytes = 2 * most * sizeof(uint64_t);
    char *room = buffer_reserve(&cutting->scratch, heap_bytes + most * sizeof(Symbol));
    if (!room)
        return;
    Word word = {subwords, (Symbol *)(room + heap_bytes), (uint64_t *)room, 0, 0};
    spell(&word, text);
    if (!word.symbol_count)
        return;
    merge_all(&word);
    for (uint32_t at = 0; at != NONE; at = word.symbols[at].next)
        cutting_add(cutting, word.symbols[at].id, word.symbols[at].origin);
}

static bool index_merges(Subwords *subwords) {
    size_t count = subwords->bpe.merges.size / sizeof(Merge), slots = 1;
    while (slots <= 3 * count)
        slots *= 2;
    subwords->bpe.slot_mask = slots - 1;
    if (!(subwords->bpe.slots = memory_alloc_zeroed(slots * sizeof(uint32_t))))
        return false;
    for (size_t rank = 0; rank < count; rank++) {
        const Merge *merge = merge_of(subwords, rank);
        *slot_of(subwords, merge->left, merge->right) = rank + 1;
    }
    return true;
}

static bool refuse_unless_empty(const Setting *model, const char *name) {
    Setting setting = setting_member(model, name);
    return !setting.json || setting_equals(&setting, "") ||
           (json_is_number(setting.json) && json_number_value(setting.json) == 0) ||
           setting_fail(&setting, "is not supported");
}

bool bpe_read(const Setting *model, const Tables *tables, Subwords *subwords) {
    subwords->cut = cut;
    return refuse_unless_empty(model, "dropout") &&
           refuse_unless_empty(model, "continuing_subword_prefix") &&
           refuse_unless_empty(model, "end_of_word_suffix") &&
           setting_read_flag(model, "fuse_unk", &subwords->bpe.joins_unknowns) &&
           setting_read_flag(model, "ignore_merges", &subwords->bpe.prefers_whole_words) &&
           tables_read_ids(tables, model, &subwords->vocabulary) &&
           (vocabulary_index(&subwords->vocabulary) || fail_out_of_memory(model->error)) &&
           tables_read_merges(tables, model, &subwords->vocabulary, &subwords->bpe.merges) &&
           (index_merges(subwords) || fail_out_of_memory(model->error)) &&
           (!setting_member(model, "unk_token").json || subwords_read_unknown(model, subwords));
}
