// Finds out what this CPU can run.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/run/engine.h"

// All that the CPU back end needs to know of the machine.
typedef struct {
    const Kernels *kernels;
    size_t threads;
    size_t cache_bytes; // of the largest cache that a core has to itself
} Cpu;

// One thread, with the best kernels or the plainest.
Cpu cpu_single(bool is_best);

// Picks the kernels that the options name, or the best, and lists the others in `info`.
bool cpu_detect(const EngineOptions *options, Cpu *cpu, EngineInfo *info, Error *error);
