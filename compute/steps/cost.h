// What a program will take in time and memory, for admission and scheduling.
#pragma once

#include "compute/steps/program.h"

// What top_k holds for each place of its result while it runs.
enum { TOP_K_PLACE_BYTES = 24 };

// Of a typed step's result, with its indices or automatic scales.
size_t cost_result_bytes(const Step *step);

// Fills the program's figures, from `operations` on, once its steps are typed and fused.
void cost_measure(Program *program);
