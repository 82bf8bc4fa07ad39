// Bare numbers are fp32 to arithmetic, but a cast or a comparison sees them as they were written.
#pragma once

#include "compute/steps/list.h"

// Gives a step whose names are bound a better reading of the bare numbers that it takes, where
// fp32's would change its result. That of the input goes into Step.own_input.
bool bare_refine(const StepList *list, Step *step, Error *error);
