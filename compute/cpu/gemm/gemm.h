// The GEMM driver: one loop nest for every family and format, over the stacked rows of products.
#pragma once

#include "compute/cpu/features.h"
#include "compute/cpu/gemm/product.h"

typedef struct Gemm Gemm;

// The products' recipes must stack. They are borrowed. NULL when memory is short.
Gemm *gemm_create(const Cpu *cpu, Product *const *products, size_t count);
void gemm_destroy(Gemm *gemm);

// What has to run next; NULL once every sum has gone to its epilogue.
Work *gemm_next_work(Gemm *gemm);

// Between rounds. The others keep their results.
void gemm_drop(Gemm *gemm, const Product *product);

size_t gemm_rows(const Gemm *gemm);
