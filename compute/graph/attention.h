// The settings of an attention node, as the kernels of every device read them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// What attention does to its scores, after scaling them and before the softmax.
typedef enum {
    SCORE_ADD,      // the operand
    SCORE_MULTIPLY, // by the number
    SCORE_TANH,
    SCORE_KEEP, // where the operand is true; the others become the number
    SCORE_DROP, // the reverse
} ScoreRuleKind;

enum { MAX_SCORE_RULES = 8, MAX_HEAD_SIZE = 256 };

typedef struct {
    double scale;
    struct {
        ScoreRuleKind kind;
        double number;
    } rules[MAX_SCORE_RULES];
    size_t rule_count;
    bool causal;          // a query sees no later key
    size_t window;        // if not 0, nor one that is further away than this
    bool nan_gives_zeros; // a row whose softmax is NaN, as when all is masked, weighs nothing
} Attention;
