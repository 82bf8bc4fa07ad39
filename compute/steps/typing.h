// The rules that give each step's result its dtype and shape.
#pragma once

#include "compute/steps/list.h"

// Checks one step whose names are bound, and sets its `lane`, `result` and `quantisation`.
bool type_step(const StepList *list, Step *step, Error *error);

// Reads a bare input as fp64 if a step puts it beside an fp64 operand.
void widen_bare_input(StepList *list);
