// Repeats prepared calls, so that no library's time includes Python's.
#include <stddef.h>
#include <stdint.h>

typedef intptr_t Word;

// On x86-64 and aarch64 Linux, floats and integers travel in separate registers and a callee
// ignores spare arguments. So this one type can call any function of such arguments.
typedef void Function(float, float, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
                      Word, Word, Word, Word, Word, Word);

typedef struct {
    Function *function;
    float reals[2];
    Word words[16];
} Call;

void repeat_calls(const Call *calls, size_t count, size_t times) {
    for (size_t i = 0; i < times; i++)
        for (const Call *call = calls; call < calls + count; call++) {
            const Word *w = call->words;
            call->function(call->reals[0], call->reals[1], w[0], w[1], w[2], w[3], w[4], w[5], w[6],
                           w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15]);
        }
}
