// Runs the machine code of instructions that this CPU lacks, from a SIGILL handler.
#pragma once

#include <stddef.h>

// Covers the 256-bit forms of AVX-NE-CONVERT's four widening loads. Needs AVX2.
void emulator_install(void);

// Instructions emulated so far. It stays 0 on a CPU that has them.
size_t emulator_count(void);
