// The instruction sets of this build.
#pragma once

#include "compute/cpu/kernels.h"

enum { MAX_ISA_LAYERS = 4 };

typedef struct {
    const char *name;
    bool (*is_supported)(void);
    // The first fills a whole table. Each of the others replaces some of its kernels.
    void (*layers[MAX_ISA_LAYERS])(Kernels *kernels);
} Isa;

// Best last, up to a row without a name.
const Isa *isa_table(void);

// The table lasts as long as the process, since packed weights may outlive an engine. Any thread.
const Kernels *isa_kernels(const Isa *isa);
