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

// The products' recipes must stack. NULL when memory is short.
Gemm *gemm_create(const Cpu *cpu, const GemmShare *shares, size_t count);
void gemm_destroy(Gemm *gemm);

// What has to run next; NULL once every sum has gone to its epilogue.
Work *gemm_next_work(Gemm *gemm);

// Between rounds. The others keep their results.
void gemm_drop(Gemm *gemm, const Product *product);

size_t gemm_rows(const Gemm *gemm);
