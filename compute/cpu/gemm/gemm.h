// The GEMM driver: one loop nest for every family and format, over the stacked rows of products.
#pragma once

#include "compute/cpu/epilogue.h"
#include "compute/cpu/features.h"
#include "compute/plan/product.h"

typedef struct Gemm Gemm;

// One job's part in it: its rows, and where their sums go. Both are borrowed.
typedef struct {
    const Product *product;
    const Epilogue *epilogue;
} GemmShare;

// For `count` products whose recipes stack. NULL when memory is short.
Gemm *gemm_create(const Cpu *cpu, GemmShare (*share_at)(const void *context, size_t index),
                  const void *context, size_t count);

// What has to run next; NULL once every sum has gone to its epilogue.
Work *gemm_next_work(Gemm *gemm);

// Between rounds, at any time. The others keep their results, and the last to leave frees the GEMM.
void gemm_leave(Gemm *gemm, size_t index);

size_t gemm_rows(const Gemm *gemm);
