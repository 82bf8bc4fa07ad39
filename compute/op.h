// What a step can do. GPU code includes this too.
#pragma once

typedef enum {
    OP_MATMUL,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MIN,
    OP_MAX,
    OP_EQ,
    OP_NE,
    OP_LT,
    OP_LE,
    OP_GT,
    OP_GE,
    OP_RELU,
    OP_GELU,
    OP_GELU_TANH,
    OP_SILU,
    OP_SIGMOID,
    OP_TANH,
    OP_SOFTMAX,
    OP_L2_NORMALIZE,
    OP_LAYER_NORM,
    OP_CAST,
    OP_TOP_K,
    OP_COUNT
} Op;

// Operations that only the engine itself asks for.
enum { OP_ROUND = OP_COUNT, OP_EXP_NEGATIVE, OP_ORDER_MIXED };

// Ops of one form take the same fields and follow the same typing rule.
typedef enum {
    FORM_MATMUL,
    FORM_ARITHMETIC,
    FORM_COMPARISON,
    FORM_ACTIVATION,
    FORM_ROW,
    FORM_LAYER_NORM,
    FORM_CAST,
    FORM_TOP_K,
    FORM_COUNT
} OpForm;

typedef struct {
    const char *name;
    OpForm form;
} OpInfo;

extern const OpInfo OPS[OP_COUNT];
