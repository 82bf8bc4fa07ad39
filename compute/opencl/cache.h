// Compiled programs on disk, in $XDG_CACHE_HOME/gemmd or else ~/.cache/gemmd. Where that cannot be
// written, every start compiles them.
#pragma once

#include "compute/opencl/driver.h"

// A built program, or NULL.
cl_program cache_load(const char *source, const char *options);

void cache_store(const char *source, const char *options, cl_program program);
