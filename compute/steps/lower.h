// Makes a job of a list of steps, as one more reader of graphs.
#pragma once

#include "compute/run/engine.h"
#include "compute/steps/list.h"

// The outputs of such a job. Only a top_k gives the second.
enum { STEPS_RESULT, STEPS_INDICES };

// Checks the list, which has its input, and gives the job its plan. Call it once. The job shares
// the tensors, and needs the list no longer.
bool steps_lower(StepList *list, Job *job, Error *error);

// That, and then engine_admit.
bool steps_admit(const Engine *engine, StepList *list, Job *job, size_t max_result, Error *error);
