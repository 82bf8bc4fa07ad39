// Works out what a list of steps takes and gives.
#pragma once

#include "compute/steps/list.h"
#include "proto/model/signature.h"

// Checks an unchecked list against the input, which takes no memory, and gives the output its dtype
// and shape. The input's last axis, if open, gets the size that the steps demand of it.
bool steps_infer_ports(const StepList *list, ModelPort *input, ModelPort *output, Error *error);
