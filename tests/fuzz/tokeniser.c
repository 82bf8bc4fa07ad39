// Reads "FILE@CONFIG@TEXT", where FILE is a tokenizer.json, or else a vocab.txt with spaces for its
// line ends. Every token must have a valid id and lie in the text, and a long text that is cut must
// give the first or last tokens of the whole.
#include "proto/tokeniser/tokeniser.h"
#include "compute/base/memory.h"
#include "proto/text/utf8.h"
#include "tests/fuzz/support.h"

enum { LONG_TEXT = 600, LIMIT = 5 };

static bool is_boundary(Source text, size_t at) {
    return at == text.size || (at < text.size && !utf8_is_continuation(text.bytes[at]));
}

static bool encode(const Tokeniser *tokeniser, TokeniserInput input, Tokens *result) {
    Error error = {0};
    if (!accepted(tokeniser_encode(tokeniser, &input, result, &error), &error))
        return false;
    const TokeniserFacts *facts = tokeniser_facts(tokeniser);
    require(!input.max_tokens || result->count <= input.max_tokens);
    for (const Token *token = result->tokens; token < result->tokens + result->count; token++) {
        require(token->id < facts->id_count && token->type < facts->type_count);
        require(token->start <= token->stop);
        require(is_boundary(input.text, token->start) && is_boundary(input.text, token->stop));
    }
    return true;
}

static void check_cuts(const Tokeniser *tokeniser, Source text) {
    TokeniserInput input = {.text = text, .omits_special_tokens = true};
    Tokens whole, cut;
    if (!encode(tokeniser, input, &whole))
        return;
    input.max_tokens = LIMIT;
    for (int side = 0; side < 2; side++) {
        input.cuts_left = side;
        require(encode(tokeniser, input, &cut));
        require(cut.count == size_min(whole.count, LIMIT) && cut.was_cut == (whole.count > LIMIT));
        const Token *same = whole.tokens + (input.cuts_left ? whole.count - cut.count : 0);
        for (size_t i = 0; i < cut.count; i++)
            require(cut.tokens[i].id == same[i].id);
        memory_free(cut.tokens);
    }
    memory_free(whole.tokens);
}

static void check_text(const Tokeniser *tokeniser, Source text) {
    Tokens pair;
    if (encode(tokeniser, (TokeniserInput){text, text, .max_tokens = 12}, &pair))
        memory_free(pair.tokens);
    Buffer copies = {0};
    while (text.size && copies.size < LONG_TEXT)
        buffer_append(&copies, text.bytes, text.size);
    Source repeated = take_source(&copies);
    check_cuts(tokeniser, repeated);
    free_source(repeated);
}

void fuzz_one(const Source *input) {
    Source file, rest, config, text;
    split_input(input, &file, &rest);
    if (!rest.size || !split_input(&rest, &config, &text))
        return;
    bool is_json = file.size && file.bytes[0] == '{';
    Buffer copy = {0};
    for (size_t i = 0; i < file.size; i++)
        buffer_append(&copy, !is_json && file.bytes[i] == ' ' ? "\n" : &file.bytes[i], 1);
    file = take_source(&copy);
    Source files[TOKENISER_FILE_COUNT] = {[TOKENISER_CONFIG] = config.size ? config : (Source){0}};
    files[is_json ? TOKENISER_JSON : TOKENISER_VOCAB] = file;
    Error error = {0};
    Tokeniser *tokeniser = tokeniser_read(files, &error);
    free_source(file);
    if (accepted(tokeniser != NULL, &error))
        check_text(tokeniser, text);
    tokeniser_free(tokeniser);
}
