// Picks an instruction set and reads the CPU's name and cache size.
#include "compute/cpu/features.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/cpu/isas.h"

enum { TYPICAL_CACHE_BYTES = 1 << 20 };

static size_t private_cache_bytes(void) {
    enum { SMALLEST = 256 << 10, LARGEST = 2 << 20 };
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return bytes > 0 ? size_clamp((size_t)bytes, SMALLEST, LARGEST) : TYPICAL_CACHE_BYTES;
}

// Linux names no model on arm64.
static void read_name(char name[CPU_NAME_SIZE]) {
    struct utsname system;
    snprintf(name, CPU_NAME_SIZE, "%s", uname(&system) == 0 ? system.machine : "unknown");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    _Static_assert(CPU_NAME_SIZE == 96, "the format below has the width");
    char line[256];
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %95[^\n]", name) == 1)
            break;
    fclose(file);
}

static bool fail_isa(const char *name, const EngineInfo *info, Error *error) {
    char names[MAX_ISAS * 16] = "";
    for (size_t i = 0; i < info->isa_count; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), i ? ", %s" : "%s",
                 info->isas[i]);
    return fail(error, ERROR_INVALID_VALUE, "isa",
                "\"%s\" is not an instruction set that this CPU can run; it runs %s", name, names);
}

static const Kernels *best_kernels;

// Asking the CPU is slow in a virtual machine.
static void find_best_kernels(void) {
    const Isa *best = isa_table();
    for (const Isa *isa = best; isa->name; isa++)
        if (isa->is_supported())
            best = isa;
    best_kernels = isa_kernels(best);
}

Cpu cpu_single(bool is_best) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_best_kernels);
    return (Cpu){is_best ? best_kernels : isa_kernels(isa_table()), 1, TYPICAL_CACHE_BYTES};
}

bool cpu_detect(const EngineOptions *options, Cpu *cpu, EngineInfo *info, Error *error) {
    if (options->threads < 1 || options->threads > MAX_THREADS)
        return fail(error, ERROR_INVALID_VALUE, "threads", "threads is %d: it must be from 1 to %d",
                    options->threads, MAX_THREADS);
    *cpu = (Cpu){.threads = (size_t)options->threads, .cache_bytes = private_cache_bytes()};
    const Isa *chosen = NULL;
    for (const Isa *isa = isa_table(); isa->name; isa++) {
        if (!isa->is_supported())
            continue;
        info->isas[info->isa_count++] = isa->name;
        if (!options->isa || strcasecmp(options->isa, isa->name) == 0)
            chosen = isa;
    }
    if (!chosen)
        return fail_isa(options->isa, info, error);
    cpu->kernels = isa_kernels(chosen);
    info->isa = cpu->kernels->name;
    info->threads = options->threads;
    read_name(info->cpu);
    return true;
}
