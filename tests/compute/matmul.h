// MatmulCase requests as test cases.
#pragma once

#include "tests/compute/engines.h"

// alpha * a * b + beta * c. It owns its tensors; `c` may be NULL and `to` DTYPE_NONE.
typedef struct {
    Tensor *a, *b, *c;
    double alpha, beta;
    bool trans_a, trans_b;
    DType to;
    Precision precision; // with int8, the reference quantises the rows of a
    const char *kernel;  // a part of the name of what must run, or NULL
} MatmulCase;

typedef struct {
    DType a, b;
} Pairing;

// The operand types that product tests loop over. The first PLAIN_PAIRING_COUNT have kernels of
// their own; the rest mix two kinds of number.
enum { FLOAT_PAIRING_COUNT = 3, PLAIN_PAIRING_COUNT = 7, PAIRING_COUNT = 15 };
extern const Pairing PAIRINGS[PAIRING_COUNT];

// Bits, so that a test can count through all four.
enum { TRANS_A = 1, TRANS_B = 2, LAYOUT_COUNT = 4 };

// Takes the tensors.
MatmulCase matmul_of(Tensor *a, Tensor *b);

// The shapes are those of the operands after the layout's transposes.
MatmulCase matmul_shaped(Random *random, Pairing pairing, Shape a, Shape b, unsigned layout);
MatmulCase matmul_random(Random *random, Pairing pairing, size_t m, size_t n, size_t k,
                         unsigned layout);

void matmul_clear(MatmulCase *matmul);

// The job has references of its own.
StepJob matmul_job(const MatmulCase *matmul);

// Runs on copies that touch guard pages. The caller releases the result.
Tensor *matmul_run(Engine *engine, const MatmulCase *matmul, bool stored, GuardSide side);

// Compares every engine with the reference, with `b` both stored and inline, which must give the
// same bits. Then clears the product.
void matmul_check(MatmulCase matmul);
