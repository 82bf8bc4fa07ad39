// Decides which fp32 values may pass between stages in 16 bits, under a precision that allows it.
//
// Only what goes into or comes out of a large product or attention may. Masks, positions, angles
// and sums of squares would overflow 16 bits, or lose too much there.
#pragma once

#include "compute/plan/plan.h"

// Whether the node is a product of floats by weights, which such a precision rounds to 16 bits.
bool product_may_narrow(const Node *node);

// Sets `is_activation`, once the plan has its slots.
void activations_mark(const Plan *plan);
