// Reads steps into a program. Whether they make sense together is for program_check to say.
#pragma once

#include "proto/v1/members.h"

#define MATMUL_KEYS (KEY(B) | KEY(C) | KEY(ALPHA) | KEY(BETA) | KEY(TRANS_B))

// Appends one step, from the members that its op takes. The rest are left to the caller.
bool read_step(const Members *members, Op op, Program *program);

// Appends a list of steps, if the field is present.
bool read_steps(const Field *field, Program *program);
