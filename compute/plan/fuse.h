// Turns a stage, which is a step and those that fuse behind it, into a chain of links.
#pragma once

#include "compute/plan/chain.h"
#include "compute/steps/program.h"

// The last step of the stage that starts at `first`.
const Step *fuse_last(const Step *first);

// The stage's chain, still empty. Gives `output` the quantisation that a last cast asks for.
Chain fuse_begin(const Step *first, const Tensor *source, Tensor *output);

// Adds all that is element-wise, but not what product_begin adds for a matmul. Automatic scales
// must have their tensors by now.
void fuse_steps(Chain *chain, const Program *program, const Step *first, Tensor *const *values);
