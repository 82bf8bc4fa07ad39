// The table of instruction sets, and the test for each.
#include "compute/cpu/features.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "compute/checked.h"

extern const Kernels scalar_kernels, avx2_kernels, avx512_kernels;

static bool always(void) {
    return true;
}

#ifdef __x86_64__
#include <cpuid.h>

// The built-in also checks that the operating system saves the wider registers.
static bool has_avx2(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}
#endif

// Best last.
static const struct {
    const Kernels *kernels;
    bool (*is_supported)(void);
} ISAS[] = {
    {&scalar_kernels, always},
#ifdef __x86_64__
    {&avx2_kernels, has_avx2},
    {&avx512_kernels, has_avx512},
#endif
};
_Static_assert(COUNT_OF(ISAS) <= MAX_ISAS, "EngineInfo lists every ISA");

static size_t private_cache_bytes(void) {
    enum { TYPICAL = 1 << 20, SMALLEST = 256 << 10, LARGEST = 2 << 20 };
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return bytes > 0 ? size_clamp((size_t)bytes, SMALLEST, LARGEST) : TYPICAL;
}

static bool fail_isa(const char *name, const EngineInfo *info, Error *error) {
    char names[MAX_ISAS * 16] = "";
    for (size_t i = 0; i < info->isa_count; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), i ? ", %s" : "%s",
                 info->isas[i]);
    return fail(error, ERROR_INVALID_VALUE, "isa",
                "\"%s\" is not an instruction set that this CPU can run; it runs %s", name, names);
}

bool cpu_detect(const EngineOptions *options, Cpu *cpu, EngineInfo *info, Error *error) {
    if (options->threads < 1 || options->threads > MAX_THREADS)
        return fail(error, ERROR_INVALID_VALUE, "threads", "threads is %d: it must be from 1 to %d",
                    options->threads, MAX_THREADS);
    *cpu = (Cpu){.threads = (size_t)options->threads, .cache_bytes = private_cache_bytes()};
    for (size_t i = 0; i < COUNT_OF(ISAS); i++) {
        if (!ISAS[i].is_supported())
            continue;
        const Kernels *kernels = ISAS[i].kernels;
        info->isas[info->isa_count++] = kernels->name;
        if (!options->isa || strcasecmp(options->isa, kernels->name) == 0)
            cpu->kernels = kernels;
    }
    if (!cpu->kernels)
        return fail_isa(options->isa, info, error);
    info->isa = cpu->kernels->name;
    info->threads = options->threads;
    return true;
}
