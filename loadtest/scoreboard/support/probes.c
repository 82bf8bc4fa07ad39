// Loops that do nothing but multiply, read or copy, to find the machine's ceilings.
#include <stdint.h>
#include <string.h>

#include "compute/base/checked.h"

enum { LINE = 64 };

#ifdef __x86_64__
// Each thread runs `step` on 12 independent sums, `rounds` times. It is assembly so that no
// compiler adds or removes an instruction.
#define PEAK(name, step)                                                                           \
    static void name##_alone(size_t rounds) {                                                      \
        __asm__ volatile("vzeroall\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" step                 \
                         "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                     \
                         : "+r"(rounds)                                                            \
                         :                                                                         \
                         : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",   \
                           "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");  \
    }                                                                                              \
    void name(size_t rounds, int threads) {                                                        \
        _Pragma("omp parallel num_threads(threads)") name##_alone(rounds);                         \
    }

// Sums in 16 bits, which is the least that exact kernels without VNNI can do.
#define PAIRS(r)                                                                                   \
    "vpmaddubsw %%" r "14, %%" r "15, %%" r "12\nvpaddw %%" r "12, %%" r "\\sum, %%" r "\\sum"

PEAK(peak_fma_512, "vfmadd231ps %%zmm14, %%zmm15, %%zmm\\sum")
PEAK(peak_fma_256, "vfmadd231ps %%ymm14, %%ymm15, %%ymm\\sum")
PEAK(peak_vnni_512, "vpdpbusd %%zmm14, %%zmm15, %%zmm\\sum")
PEAK(peak_integer_512, PAIRS("zmm"))
PEAK(peak_integer_256, PAIRS("ymm"))
#endif

// One byte of a line brings in all of it.
static inline void read_streams(const char *data, size_t bytes, size_t streams, size_t ahead) {
    size_t length = bytes / LINE / streams * LINE;
    for (const char *line = data; line < data + length; line += LINE)
#pragma GCC unroll 8
        for (size_t i = 0; i < streams; i++) {
            if (ahead)
                __builtin_prefetch(line + i * length + ahead, 0, 2);
            (void)*(const volatile char *)(line + i * length);
        }
}

// Each thread reads its share as 1, 4 or 8 streams, and prefetches `ahead` bytes unless that is 0.
void probe_read(const char *data, size_t bytes, size_t streams, size_t ahead, size_t threads) {
    size_t share = ceil_div(bytes / LINE, threads) * LINE;
#pragma omp parallel for num_threads((int)threads)
    for (size_t first = 0; first < bytes; first += share) {
        size_t length = size_min(share, bytes - first);
        if (streams == 1)
            read_streams(data + first, length, 1, ahead);
        else if (streams == 4)
            read_streams(data + first, length, 4, ahead);
        else
            read_streams(data + first, length, 8, ahead);
    }
}

void probe_copy(char *to, const char *from, size_t bytes, size_t threads) {
    size_t share = ceil_div(bytes, threads);
#pragma omp parallel for num_threads((int)threads)
    for (size_t first = 0; first < bytes; first += share)
        memcpy(to + first, from + first, size_min(share, bytes - first));
}
