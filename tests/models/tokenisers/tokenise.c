// Usage: tokenise FOLDER
// Lets the Python tests call a tokeniser. Everything on its input and output is 32-bit words.
//
// In: the limit, the flags, the sizes of a text and of its pair (~0 for none), and then their
// bytes. Out: the count and whether the text was cut, and for each token its id, type, start and
// stop.
#include <stdio.h>
#include <stdlib.h>

#include "compute/base/memory.h"
#include "proto/tokeniser/tokeniser.h"

enum { CUTS_LEFT = 1, OMITS_SPECIAL_TOKENS = 2 };

static Source read_text(uint32_t size) {
    if (size == UINT32_MAX)
        return (Source){0};
    char *bytes = memory_alloc(size);
    if (!bytes || fread(bytes, 1, size, stdin) != size)
        abort();
    return (Source){.bytes = bytes, .size = size};
}

static bool answer(const Tokeniser *tokeniser, const uint32_t head[4], Error *error) {
    TokeniserInput input = {.max_tokens = head[0],
                            .cuts_left = head[1] & CUTS_LEFT,
                            .omits_special_tokens = head[1] & OMITS_SPECIAL_TOKENS};
    input.text = read_text(head[2]);
    input.pair = read_text(head[3]);
    Tokens result;
    if (!tokeniser_encode(tokeniser, &input, &result, error))
        return false;
    fwrite((uint32_t[]){result.count, result.was_cut}, 4, 2, stdout);
    for (const Token *token = result.tokens; token < result.tokens + result.count; token++)
        fwrite((uint32_t[]){token->id, token->type, token->start, token->stop}, 4, 4, stdout);
    memory_free(result.tokens);
    memory_free((void *)input.text.bytes);
    memory_free((void *)input.pair.bytes);
    return fflush(stdout) == 0;
}

int main(int count, char **arguments) {
    Error error = {.message = "usage: tokenise FOLDER"};
    Tokeniser *tokeniser = count == 2 ? tokeniser_load(arguments[1], &error) : NULL;
    bool done = tokeniser != NULL;
    for (uint32_t head[4]; done && fread(head, sizeof head, 1, stdin) == 1;)
        done = answer(tokeniser, head, &error);
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    tokeniser_free(tokeniser);
    return !done;
}
