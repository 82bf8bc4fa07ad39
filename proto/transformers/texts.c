// From texts to tokens, and from tokens to the inputs of a job.
#include "proto/transformers/text_model.h"

#include <math.h>
#include <stdlib.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/buffer.h"
#include "proto/transformers/network.h"

// What Python's str.strip removes.
static bool is_blank(ucs4_t character) {
    return uc_is_property_white_space(character) || (character >= 0x1C && character <= 0x1F);
}

static Source strip(Source text) {
    const uint8_t *start = (const uint8_t *)text.bytes, *end = start + text.size, *before;
    ucs4_t character;
    for (int size; start < end; start += size) {
        size = u8_mbtouc(&character, start, (size_t)(end - start));
        if (!is_blank(character))
            break;
    }
    while ((before = u8_prev(&character, end, start)) && is_blank(character))
        end = before;
    return (Source){.bytes = (const char *)start, .size = (size_t)(end - start)};
}

static bool encode(const TextModel *model, TokeniserInput input, const TextRules *rules,
                   Tokens *tokens, Error *error) {
    if (rules->is_verbatim)
        return tokeniser_encode(model->tokeniser, &input, tokens, error);
    if (model->strips)
        input.text = strip(input.text);
    uint8_t *lowered = NULL;
    // Lowering would mend bad UTF-8, which is the tokeniser's to refuse.
    if (model->lowers_case && !u8_check((const uint8_t *)input.text.bytes, input.text.size)) {
        lowered = u8_tolower((const uint8_t *)input.text.bytes, input.text.size, NULL, NULL, NULL,
                             &input.text.size);
        if (!(input.text.bytes = (const char *)lowered))
            return fail_out_of_memory(error);
    }
    bool done = tokeniser_encode(model->tokeniser, &input, tokens, error);
    free(lowered);
    return done;
}

static bool take_ids(const TextInput *input, const TokeniserInput *limits, Tokens *tokens,
                     Error *error) {
    size_t count = size_min(input->id_count, limits->max_tokens);
    *tokens = (Tokens){memory_alloc(count * sizeof(Token)), count, count < input->id_count};
    const uint32_t *first = input->ids + (limits->cuts_left ? input->id_count - count : 0);
    for (size_t i = 0; tokens->tokens && i < count; i++)
        tokens->tokens[i] = (Token){.id = first[i]};
    return tokens->tokens || fail_out_of_memory(error);
}

static bool shorten(const TextModel *model, Source *text, size_t max_tokens, Error *error) {
    Tokens tokens;
    TokeniserInput input = {*text, .max_tokens = max_tokens, .omits_special_tokens = true};
    if (!tokeniser_encode(model->tokeniser, &input, &tokens, error))
        return false;
    if (tokens.was_cut)
        text->size = tokens.tokens[tokens.count - 1].stop;
    memory_free(tokens.tokens);
    return true;
}

bool text_model_tokenise(const TextModel *model, const TextInput *input, const TextRules *rules,
                         Tokens *tokens, Error *error) {
    size_t limit = model->max_tokens;
    TokeniserInput given = {input->text, input->pair, rules->is_verbatim ? 0 : limit,
                            rules->cut == CUT_AS_MODEL
                                ? tokeniser_facts(model->tokeniser)->cuts_left
                                : rules->cut == CUT_LEFT,
                            rules->omits_special_tokens};
    *tokens = (Tokens){0};
    bool shortens = rules->max_pair_tokens && rules->max_pair_tokens < limit && input->pair.bytes;
    if (shortens && !shorten(model, &given.pair, rules->max_pair_tokens, error))
        return false;
    Buffer prompted = {0};
    if (rules->prompt && !input->ids) {
        buffer_append(&prompted, rules->prompt->text.bytes, rules->prompt->text.size);
        buffer_append(&prompted, input->text.bytes, input->text.size);
        given.text = (Source){.bytes = prompted.bytes, .size = prompted.size};
    }
    bool done = prompted.failed ? fail_out_of_memory(error)
                : input->ids    ? take_ids(input, &given, tokens, error)
                                : encode(model, given, rules, tokens, error);
    buffer_clear(&prompted);
    if (!done || !tokens->was_cut || rules->cut != CUT_NEVER)
        return done;
    memory_free(tokens->tokens);
    *tokens = (Tokens){0};
    return fail(error, ERROR_TOO_LARGE, NULL,
                "it has more than the model's limit of %zu tokens; shorten it, or let it be cut "
                "with \"truncate\": true",
                limit);
}

// The inputs of a job, from one text's first row on.
typedef struct {
    int64_t *ids, *positions, *types;
} Rows;

static void fill_rows(const TextModel *model, const Tokens *text, Rows rows) {
    int64_t position = model->positions_follow_padding ? model->padding_id + 1 : 0;
    for (size_t i = 0; i < text_rows(text); i++) {
        Token token = text->count ? text->tokens[i] : (Token){0};
        // RoBERTa takes "<pad>" within a text for padding, which has a position of its own.
        bool is_padding = model->positions_follow_padding && token.id == model->padding_id;
        rows.ids[i] = token.id;
        rows.positions[i] = is_padding ? model->padding_id : position++;
        rows.types[i] = token.type < model->type_count ? token.type : 0;
    }
}

// A decoder's head reads the last token that is not padding.
static size_t pick(const TextModel *model, const Tokens *text) {
    size_t row = model->pooling == POOLING_LAST ? text_rows(text) - 1 : 0;
    while (model->task != TASK_EMBED && row > 0 && text->tokens[row].id == model->padding_id)
        row--;
    return row;
}

// The tokens from `first` on are pooled. A text with none of those gets a vector of zeros.
static void fill_shares(Pooling pooling, const Tokens *text, size_t first, float *shares) {
    double count = (double)text->count - (double)first;
    double sum_of_places = count * (double)(first + 1 + text->count) / 2;
    for (size_t i = 0; i < text_rows(text); i++) {
        double share = pooling == POOLING_MEAN               ? 1 / count
                       : pooling == POOLING_MEAN_SQRT_LENGTH ? 1 / sqrt(count)
                       : pooling == POOLING_WEIGHTED_MEAN    ? (double)(i + 1) / sum_of_places
                                                             : 1;
        shares[i] = i >= first && i < text->count ? (float)share : 0;
    }
}

bool text_model_start_job(const TextModel *model, const Tokens *texts, size_t count,
                          const TextRules *rules, Job *job, Error *error) {
    size_t rows = 0, unpooled = rules->prompt ? rules->prompt->unpooled : 0;
    for (size_t i = 0; i < count; i++)
        rows += text_rows(&texts[i]);
    bool picks = pooling_picks(model->pooling);
    size_t lengths[NETWORK_INPUT_COUNT] = {rows,      rows,  rows,
                                           count + 1, count, picks ? count : rows};
    if (!job_start(job, model->plan, error))
        return false;
    int64_t *data[NETWORK_INPUT_COUNT];
    for (int i = 0; i < NETWORK_INPUT_COUNT; i++) {
        job->inputs[i] = tensor_create(model->plan->graph->inputs[i].value->dtype,
                                       &(Shape){1, {lengths[i]}}, error);
        if (!job->inputs[i])
            return false;
        data[i] = job->inputs[i]->data;
    }
    float *shares = job->inputs[NETWORK_SHARES]->data;
    size_t row = 0;
    for (size_t i = 0; i < count; row += text_rows(&texts[i++])) {
        fill_rows(model, &texts[i],
                  (Rows){data[NETWORK_IDS] + row, data[NETWORK_POSITIONS] + row,
                         data[NETWORK_TYPES] + row});
        data[NETWORK_OFFSETS][i] = (int64_t)row;
        data[NETWORK_PICKS][i] = (int64_t)(row + pick(model, &texts[i]));
        if (picks)
            shares[i] = texts[i].count > unpooled ? 1 : 0;
        else
            fill_shares(model->pooling, &texts[i], unpooled, shares + row);
    }
    data[NETWORK_OFFSETS][count] = (int64_t)rows;
    return true;
}
