// Unigram: of all the ways to cut a word, finds the one whose scores sum highest (Viterbi).
#include "proto/tokeniser/subwords.h"

#include <math.h>

// How much worse than the rarest token an unknown character scores.
static const double UNKNOWN_PENALTY = 10;

// The best way to cut the word up to some character, by its last token.
typedef struct {
    double score;
    uint32_t id; // NO_ID until one is found
    uint32_t start;
    uint32_t end_of_next; // on the best way through the whole word
} Way;

static void consider(Way *ways, size_t start, size_t end, uint32_t id, double score) {
    score += ways[start].score;
    if (ways[end].id == NO_ID || score > ways[end].score)
        ways[end] = (Way){score, id, start, 0};
}

static void find_ways(const Subwords *subwords, const Chars *word, Way *ways) {
    const double *scores = (const double *)subwords->unigram.scores.bytes;
    for (size_t at = 0; at <= word->count; at++)
        ways[at] = (Way){.id = NO_ID};
    for (size_t at = 0; at < word->count; at++) {
        Prefixes walk = {.codes = word->codes + at, .count = word->count - at};
        bool is_known = false;
        for (uint32_t id; (id = vocabulary_next_prefix(&subwords->vocabulary, &walk)) != NO_ID;) {
            consider(ways, at, at + walk.length, id, scores[id]);
            is_known |= walk.length == 1;
        }
        if (!is_known)
            consider(ways, at, at + 1, subwords->unknown, subwords->unigram.unknown_score);
    }
    for (size_t end = word->count; end; end = ways[end].start)
        ways[ways[end].start].end_of_next = end;
}

// A run of unknown characters is one token, unless each of its bytes has an id.
static void add_unknown(const Subwords *subwords, Chars run, Cutting *cutting) {
    ByteRange origin = chars_origin(&run, 0, run.count);
    uint32_t id = vocabulary_find(&subwords->vocabulary, run.codes, run.count), ids[4];
    size_t size_before = cutting->pieces.size, count = id == NO_ID;
    for (size_t i = 0; i < run.count && count; i++) {
        count = subwords_spell_bytes(subwords, run.codes[i], ids);
        for (size_t j = 0; j < count; j++)
            cutting_add(cutting, ids[j], origin);
    }
    if (count)
        return;
    cutting->pieces.size = size_before;
    cutting_add(cutting, id == NO_ID ? subwords->unknown : id, origin);
}

static void cut(const Subwords *subwords, const Chars *word, Cutting *cutting) {
    Way *ways = (Way *)buffer_reserve(&cutting->scratch, (word->count + 1) * sizeof *ways);
    if (!ways)
        return;
    find_ways(subwords, word, ways);
    for (size_t start = 0, end; start < word->count; start = end) {
        end = ways[start].end_of_next;
        if (ways[end].id != subwords->unknown) {
            cutting_add(cutting, ways[end].id, chars_origin(word, start, end));
            continue;
        }
        while (end < word->count && ways[ways[end].end_of_next].id == subwords->unknown)
            end = ways[end].end_of_next;
        add_unknown(subwords, chars_slice(word, start, end), cutting);
    }
}

bool unigram_read(const Setting *model, const Tables *tables, Subwords *subwords) {
    if (!tables_read_scores(tables, model, &subwords->vocabulary, &subwords->unigram.scores))
        return false;
    if (!vocabulary_index(&subwords->vocabulary))
        return fail_out_of_memory(model->error);
    size_t count = vocabulary_count(&subwords->vocabulary);
    if (!count)
        return setting_fail(model, "has no tokens");
    double lowest = INFINITY;
    for (size_t id = 0; id < count; id++)
        lowest = fmin(lowest, ((const double *)subwords->unigram.scores.bytes)[id]);
    subwords->unigram.unknown_score = lowest - UNKNOWN_PENALTY;
    subwords->cut = cut;
    Setting unknown = setting_member(model, "unk_id");
    return setting_read_number(&unknown, count - 1, &subwords->unknown);
}
