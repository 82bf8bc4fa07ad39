// Reads steps into a list. Whether they make sense together is for steps_check to say.
#pragma once

#include "proto/v1/members.h"

#define MATMUL_KEYS (KEY(B) | KEY(C) | KEY(ALPHA) | KEY(BETA) | KEY(TRANS_B))

// Appends one step, from the members that its op takes. The rest are left to the caller.
bool read_step(const Members *members, Op op, StepList *list);

// Appends a list of steps, if the field is present.
bool read_steps(const Field *field, StepList *list);

// Replaces the fields that are given of the top_k in which the list ends.
bool read_top_k_override(const Field *field, StepList *list);

// `to` and `precision`. Each, if given, replaces what the list has.
bool read_list_options(const Members *members, StepList *list);

// A short name. An absent one leaves `variable` as it is.
bool read_variable(const Field *field, char variable[VARIABLE_SIZE]);
