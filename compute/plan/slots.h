// Decides which values share memory. A job's sizes then say how large each slot is.
#pragma once

#include "compute/plan/plan.h"

// Of a value that only passes from one node of a stage to the next.
#define NO_SLOT SIZE_MAX

// Sets the `slot` of every node's outputs, and uses up their `readers`. False when memory is short.
bool slots_assign(Plan *plan);
