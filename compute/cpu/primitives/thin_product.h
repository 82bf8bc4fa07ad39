// Which products go to thin_product_work, and not to the GEMM. That kernel's state starts with the
// Product, which the caller has begun.
#pragma once

#include "compute/cpu/primitives/head.h"
#include "compute/plan/product.h"

// Such sums are split along K, which changes their order. So only K and N may decide it.
bool recipe_takes_dots(const Recipe *recipe);

// The others get the GEMM's very bits, and so their rows may decide too.
bool product_is_thin(const Product *product);
