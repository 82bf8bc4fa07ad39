// Reads steps into a program. Whether they make sense together is for program_check to say.
#pragma once

#include "proto/v1/members.h"

#define MATMUL_KEYS (KEY(B) | KEY(C) | KEY(ALPHA) | KEY(BETA) | KEY(TRANS_B))

// Appends one step, from the members that its op takes. The rest are left to the caller.
bool read_step(const Members *members, Op op, Program *program);

// Appends a list of steps, if the field is present.
bool read_steps(const Field *field, Program *program);

// Replaces the fields that are given of the top_k in which the program ends.
bool read_top_k_override(const Field *field, Program *program);

// `to` and `precision`. Each, if given, replaces what the program has.
bool read_program_options(const Members *members, Program *program);

// A short name. An absent one leaves `variable` as it is.
bool read_variable(const Field *field, char variable[VARIABLE_SIZE]);
