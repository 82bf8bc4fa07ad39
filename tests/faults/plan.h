// What a test and the injector in its gemmd share, in the file that the variable names.
#pragma once

#include <stdatomic.h>

#define PLAN_VARIABLE "FAULT_PLAN"

enum { DISK_KILLS, DISK_FAILS, DISK_IS_FULL, DISK_STAYS_BROKEN };

typedef struct {
    atomic_long countdown;      // the allocation that takes it from 1 to 0 fails
    atomic_long disk_countdown; // the same for calls that change the data directory
    atomic_long disk_fault, disk_failures;
} Plan;

extern Plan *fault_plan; // in the gemmd
