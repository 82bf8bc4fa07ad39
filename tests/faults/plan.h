// What a test and the injector in its gemmd share, in the file that the variable names.
#pragma once

#include <stdatomic.h>

#define PLAN_VARIABLE "FAULT_PLAN"

typedef struct {
    atomic_long countdown; // the allocation that takes it from 1 to 0 fails
} Plan;
