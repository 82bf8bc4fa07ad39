// The table of instruction sets, and how to tell whether the CPU has each.
#include "compute/cpu/isas.h"

#include <pthread.h>

#include "compute/base/checked.h"
#include "compute/run/engine.h"

typedef void Layer(Kernels *kernels);
Layer scalar_install, avx2_install, avx2_vnni_install, avx2_ne_install, avx512bw_install,
    avx512_install, avx512_bf16_install, amx_install, neon_install;

static bool always(void) {
    return true;
}

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum { EAX, EBX, ECX, EDX } Register;

static bool cpuid_has(unsigned leaf, unsigned subleaf, Register which, unsigned bit) {
    unsigned values[4] = {0};
    return __get_cpuid_count(leaf, subleaf, &values[EAX], &values[EBX], &values[ECX],
                             &values[EDX]) &&
           values[which] >> bit & 1;
}

// The built-in also checks that the operating system saves the wider registers.
static bool has_avx2(void) {
    enum { F16C = 29 };
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           cpuid_has(1, 0, ECX, F16C);
}

static bool has_avx2_vnni(void) {
    enum { AVX_VNNI = 4 };
    return has_avx2() && cpuid_has(7, 1, EAX, AVX_VNNI);
}

static bool has_avx2_ne(void) {
    enum { AVX_NE_CONVERT = 5 };
    return has_avx2_vnni() && cpuid_has(7, 1, EDX, AVX_NE_CONVERT);
}

static bool has_avx512bw(void) {
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}

static bool has_avx512(void) {
    return has_avx512bw() && __builtin_cpu_supports("avx512vnni");
}

static bool has_avx512_bf16(void) {
    enum { AVX512_BF16 = 5 };
    return has_avx512() && cpuid_has(7, 1, EAX, AVX512_BF16);
}

// Linux lets a process use the tiles only once it has asked. Asking again does no harm.
static bool has_amx(void) {
    enum { AMX_BF16 = 22, AMX_TILE = 24, AMX_INT8 = 25 };
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return has_avx512() && cpuid_has(7, 0, EDX, AMX_TILE) && cpuid_has(7, 0, EDX, AMX_INT8) &&
           cpuid_has(7, 0, EDX, AMX_BF16) &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif

#ifdef __aarch64__
#include <sys/auxv.h>

static bool has_neon(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

static const Isa ISAS[] = {
    {"scalar", always, {scalar_install}},
#ifdef __x86_64__
    {"avx2", has_avx2, {avx2_install}},
    {"avx2_vnni", has_avx2_vnni, {avx2_install, avx2_vnni_install}},
    {"avx2_ne", has_avx2_ne, {avx2_install, avx2_vnni_install, avx2_ne_install}},
    {"avx512bw", has_avx512bw, {avx512bw_install}},
    {"avx512", has_avx512, {avx512bw_install, avx512_install}},
    {"avx512_bf16", has_avx512_bf16, {avx512bw_install, avx512_install, avx512_bf16_install}},
    {"amx", has_amx, {avx512bw_install, avx512_install, amx_install}},
#endif
#ifdef __aarch64__
    {"neon", has_neon, {neon_install}},
#endif
    {0},
};
_Static_assert(COUNT_OF(ISAS) <= MAX_ISAS, "EngineInfo lists every ISA");

const Isa *isa_table(void) {
    return ISAS;
}

const Kernels *isa_kernels(const Isa *isa) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Kernels built[MAX_ISAS];
    pthread_mutex_lock(&lock);
    Kernels *kernels = built;
    while (kernels->name && kernels->name != isa->name)
        kernels++;
    if (!kernels->name) {
        kernels->name = isa->name;
        for (size_t i = 0; i < MAX_ISA_LAYERS && isa->layers[i]; i++)
            isa->layers[i](kernels);
    }
    pthread_mutex_unlock(&lock);
    return kernels;
}
