// A stage that starts with a matmul: how it is multiplied, and in what pieces.
#pragma once

#include "compute/gpu/stage.h"

// Chooses the arithmetic and puts the weights into its form. False when memory is short.
bool gpu_product_prepare(GpuStage *stage);

// That, and then adds the node's own links.
bool gpu_product_begin(GpuStage *stage);

// Whether the rows of both can go into one product.
bool gpu_products_stack(const GpuStage *a, const GpuStage *b);

// Queues one product, of the next rows of as many of these stages as a piece has room for. They
// stack, and none is done. Writes the kernel's name, of at most KERNEL_NAME_SIZE bytes.
void gpu_product_queue(GpuStage *const *stages, size_t count, char *name);
