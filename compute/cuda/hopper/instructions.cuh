// The sm_90a instructions that the Hopper kernel uses: barriers in shared memory, copies by the
// Tensor Memory Accelerator (TMA), and wgmma.
#pragma once

#include <cuda.h>

#include "compute/cuda/gemm/dense_tiles.cuh"

// A phase ends once all arrivals and all expected bytes are in.
struct Barrier {
    uint64_t state;

    __device__ void initialise(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                     "r"(arrivals)
                     : "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this))
                     : "memory");
    }

    __device__ void arrive_expecting(int bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }

    // Arrives at this barrier's twin in a block of the cluster.
    __device__ void arrive_in(int block) {
        asm volatile("{ .reg .b32 twin;\n"
                     "mapa.shared::cluster.u32 twin, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(this)),
                     "r"(block)
                     : "memory");
    }

    __device__ void wait(int parity) {
        asm volatile("{ .reg .pred over;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                     "@!over bra again; }" ::"r"(shared_address(this)),
                     "r"(parity)
                     : "memory");
    }
};

__device__ inline void synchronise_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// To the same place in a block of the cluster.
__device__ inline void store_in(int block, void *target, uint32_t first, uint32_t second) {
    asm volatile("{ .reg .b32 twin;\n"
                 "mapa.shared::cluster.u32 twin, %0, %1;\n"
                 "st.shared::cluster.v2.b32 [twin], {%2, %3}; }" ::"r"(shared_address(target)),
                 "r"(block), "r"(first), "r"(second)
                 : "memory");
}

// Makes this thread's writes to shared memory visible to TMA.
__device__ inline void publish_to_tma() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void prefetch_map(const CUtensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// A warp's 16 rows of two chunks, as each thread has them among wgmma's sums. A lane gives the
// address of one chunk.
__device__ inline void load_pairs(uint32_t (&pairs)[4], const void *chunk) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(chunk))
                 : "memory");
}

__device__ inline void store_pairs(void *chunk, const uint32_t (&pairs)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(chunk)),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
}

// Boxes are placed by column, row and batch. What lies outside the tensor loads as zeros and is
// left out of stores.
__device__ inline void load_box(void *target, const CUtensorMap &map, int3 at, Barrier &barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(target)),
                 "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(&barrier))
                 : "memory");
}

__device__ inline void prefetch_box(const CUtensorMap &map, int3 at) {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
                 "r"(at.x), "r"(at.y), "r"(at.z)
                 : "memory");
}

// Loads to the same place, and tells the same barrier, in both blocks of a cluster.
__device__ inline void load_box_for_pair(void *target, const CUtensorMap &map, int3 at,
                                         Barrier &barrier) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(target)),
        "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(&barrier)),
        "h"((uint16_t)0b11)
        : "memory");
}

__device__ inline void store_box(const void *source, const CUtensorMap &map, int3 at) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
                 "cp.async.bulk.commit_group;" ::"l"(&map),
                 "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(source))
                 : "memory");
}

// Waits until all but this thread's latest PENDING stores have read their source.
template <int PENDING> __device__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Describes swizzled rows to wgmma. Addresses count chunks; groups of 8 rows lie back to back.
__device__ inline uint64_t describe_rows(const void *rows) {
    constexpr uint64_t SWIZZLE_128 = 1, GROUP_STRIDE = 8 * SLICE_BYTES / CHUNK_BYTES;
    return SWIZZLE_128 << 62 | GROUP_STRIDE << 32 | (shared_address(rows) & 0x3ffff) / CHUNK_BYTES;
}

__device__ inline void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> __device__ void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading the sums before the wait that precedes this call.
template <int COUNT> __device__ void pin(uint32_t (&sums)[COUNT]) {
#pragma unroll
    for (uint32_t &sum : sums)
        asm volatile("" : "+r"(sum)::"memory");
}

// Inline assembly has no arrays, so each register is spelled out.
// clang-format off
#define SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_96(i) SUMS_64(i), SUMS_32(i + 64)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)
#define TEN(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, " \
               "%" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define THIRTY TEN() TEN(1) TEN(2)
#define SIXTY THIRTY TEN(3) TEN(4) TEN(5)
#define NINETY SIXTY TEN(6) TEN(7) TEN(8)
#define OPERANDS_32 "{" THIRTY "%30, %31}, %32, %33"
#define OPERANDS_64 "{" SIXTY "%60, %61, %62, %63}, %64, %65"
#define OPERANDS_96 "{" NINETY "%90, %91, %92, %93, %94, %95}, %96, %97"
#define OPERANDS_128 "{" NINETY TEN(9) TEN(10) TEN(11) \
                     "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129"
#define WGMMA_OF(count, columns, flag, form, options) \
    if constexpr (COUNT == count) \
        asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #flag ", 0;\n" \
                     "wgmma.mma_async.sync.aligned.m64n" #columns form " " OPERANDS_##count \
                     ", keep" options "; }" : SUMS_##count(0) : "l"(a), "l"(b), "r"((int)keep));
#define WGMMA(form, options) \
    WGMMA_OF(32, 64, 34, form, options) WGMMA_OF(64, 128, 66, form, options) \
    WGMMA_OF(96, 192, 98, form, options) WGMMA_OF(128, 256, 130, form, options)
// clang-format on

// Four warps start one step of 64 rows by 2 * COUNT columns. The sums hold the bits of fp32 or
// int32, and start from zero unless `keep`. The options say: no negation, no transposition.
template <Operands OPERANDS, int COUNT>
__device__ void start_product(uint32_t (&sums)[COUNT], uint64_t a, uint64_t b, bool keep) {
    static_assert(COUNT % 32 == 0 && COUNT <= 128);
    if constexpr (OPERANDS == Operands::FP16) {
        WGMMA("k16.f32.f16.f16", ", 1, 1, 0, 0");
    } else if constexpr (OPERANDS == Operands::BF16) {
        WGMMA("k16.f32.bf16.bf16", ", 1, 1, 0, 0");
    } else if constexpr (OPERANDS == Operands::TF32) {
        WGMMA("k8.f32.tf32.tf32", ", 1, 1");
    } else if constexpr (OPERANDS == Operands::S8S8) {
        WGMMA("k32.s32.s8.s8", "");
    } else if constexpr (OPERANDS == Operands::S8U8) {
        WGMMA("k32.s32.s8.u8", "");
    } else if constexpr (OPERANDS == Operands::U8S8) {
        WGMMA("k32.s32.u8.s8", "");
    } else {
        WGMMA("k32.s32.u8.u8", "");
    }
}
