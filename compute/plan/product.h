// One job's product: the rows that it brings to a GEMM, and what finishes their sums.
#pragma once

#include "compute/graph/graph.h"
#include "compute/plan/chain.h"
#include "compute/plan/recipe.h"

typedef struct {
    Recipe recipe;
    size_t rows, matrix_rows; // in all, and of each matrix of the result
    Shape batch;              // of those matrices
    TensorReader a;           // over [row][k]
    View zero_points;         // of a, over [row]; the int8 family only
    Tensor *row_scales;       // filled as rows are quantised
} Product;

// Adds the links that finish the node to its chain: scales, alpha and c. The result is not empty.
// Start from a zeroed Product, with `recipe` set. It borrows its arguments.
bool product_begin(Product *product, const Node *node, Tensor *const *operands, Chain *chain,
                   Error *error);
void product_end(Product *product);

// The matrix of b that a row meets.
size_t product_matrix(const Product *product, size_t row);
