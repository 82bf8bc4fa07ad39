// Packs rows of a for the microkernels.
#pragma once

#include "compute/cpu/work.h"
#include "compute/plan/product.h"

// Some rows of a product, and where they go for one pass of K.
typedef struct {
    const Kernels *kernels;
    PanelFormat format;
    size_t row, rows, k, depth;
    size_t block_depth, block_stride; // each depth block is that many bytes after the last
    uint8_t *out;
    RowCorrection *corrections; // one for each row; the integer families fill them
} RowPacking;

void rows_pack(const Product *product, const RowPacking *packing, Scratch *scratch);
