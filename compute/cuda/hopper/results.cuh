// How a warp of the Hopper kernel takes its sums to memory.
#pragma once

#include "compute/cuda/activations.cuh"
#include "compute/cuda/floats.cuh"
#include "compute/cuda/hopper/plan.cuh"

__device__ inline uint32_t narrow_pair(uint32_t first, uint32_t second, bool to_fp16) {
    float2 pair = {__uint_as_float(first), __uint_as_float(second)};
    __half2 fp16 = __float22half2_rn(pair);
    __nv_bfloat162 bf16 = __float22bfloat162_rn(pair);
    return to_fp16 ? *(uint32_t *)&fp16 : *(uint32_t *)&bf16;
}

// What TMA does for aligned results.
template <typename Bits>
__device__ void store_box_by_hand(const char *box, const DenseProduct &product, int3 at) {
    constexpr int WIDTH = SLICE_BYTES / sizeof(Bits);
#pragma unroll 4
    for (int i = threadIdx.x % 32; i < WARP_ROWS * WIDTH; i += 32) {
        int row = at.y + i / WIDTH, column = at.x + i % WIDTH, byte = i % WIDTH * sizeof(Bits);
        const char *source = box + swizzled(i / WIDTH, byte / CHUNK_BYTES) + byte % CHUNK_BYTES;
        if (row < product.m && column < product.n)
            ((Bits *)product.out)[(at.z * product.m + row) * product.n + column] =
                *(const Bits *)source;
    }
}

// A warp sends its rows out a box at a time, filling one outbox while TMA drains the other. Of
// every 8 columns, a thread has two neighbours in one row and the two that lie 8 rows below.
template <typename Bits, int COUNT>
__device__ void store_sums(const uint32_t (&sums)[COUNT], const HopperPlan &plan, int3 at,
                           char (*outboxes)[WARP_ROWS * SLICE_BYTES], int &turn) {
    constexpr int WIDTH = SLICE_BYTES / sizeof(Bits);
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int first = 0; first < COUNT; first += WIDTH / 2, at.x += WIDTH) {
        char *box = outboxes[turn ^= 1];
        if (lane == 0)
            wait_for_stores<1>();
        __syncwarp();
#pragma unroll
        for (int pair = 0; pair < WIDTH / 4; pair++) {
            int row = pair % 2 * 8 + lane / 4, byte = (pair / 2 * 8 + lane % 4 * 2) * sizeof(Bits);
            char *target = box + swizzled(row, byte / CHUNK_BYTES) + byte % CHUNK_BYTES;
            uint32_t left = sums[first + pair * 2], right = sums[first + pair * 2 + 1];
            if constexpr (sizeof(Bits) == 2)
                *(uint32_t *)target =
                    narrow_pair(left, right, plan.product.out_dtype == DTYPE_FP16);
            else
                *(uint2 *)target = {left, right};
        }
        publish_to_tma();
        __syncwarp();
        if (!plan.out_is_mapped)
            store_box_by_hand<Bits>(box, plan.product, at);
        else if (lane == 0)
            store_box(box, plan.out, at);
    }
}

// The rest is for aligned results of the operands' own 16-bit type, which may have a finish.
constexpr int BOX_WIDTH = SLICE_BYTES / 2;

// A thread's share of one box.
template <typename Half> struct BoxValues {
    static constexpr int COUNT = BOX_WIDTH / 2;
    float at[COUNT];

    static __device__ char *own_chunk(char *box, int first_value) {
        const int lane = threadIdx.x % 32;
        return box + swizzled(lane % 16, first_value / 4 + lane / 16);
    }

    // Multiplies by the values of another box, or adds them.
    __device__ __forceinline__ void join(char *box, bool gates) {
        uint32_t pairs[COUNT / 8][4];
#pragma unroll
        for (int i = 0; i < COUNT / 8; i++)
            load_pairs(pairs[i], own_chunk(box, 8 * i));
        auto with = [&](auto op) {
#pragma unroll
            for (int i = 0; i < COUNT / 2; i++) {
                float2 pair = unpack_halves<Half>(pairs[i / 4][i % 4]);
                at[2 * i] = op(at[2 * i], pair.x);
                at[2 * i + 1] = op(at[2 * i + 1], pair.y);
            }
        };
        if (gates)
            with([](float a, float b) { return __fmul_rn(a, b); });
        else
            with([](float a, float b) { return __fadd_rn(a, b); });
    }

    __device__ __forceinline__ void store(char *outbox, const CUtensorMap &out, int3 place) const {
        const bool is_first_lane = threadIdx.x % 32 == 0;
        if (is_first_lane)
            wait_for_stores<1>();
        __syncwarp();
#pragma unroll
        for (int first = 0; first < COUNT; first += 8) {
            uint32_t pairs[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                pairs[i] = pack_halves<Half>(at[first + 2 * i], at[first + 2 * i + 1]);
            store_pairs(own_chunk(outbox, first), pairs);
        }
        publish_to_tma();
        __syncwarp();
        if (is_first_lane)
            store_box(outbox, out, place);
    }
};

// It is fetched before the sums are made, since nothing could hide the wait afterwards.
template <typename Half, int COLUMNS> struct Bias {
    static constexpr int BOXES = COLUMNS / BOX_WIDTH;
    uint2 pairs[BOXES]; // a lane has two columns of each box

    __device__ __forceinline__ void fetch(const DenseProduct &product, int left) {
        const GpuFinish &finish = product.finish;
#pragma unroll
        for (int box = 0; box < BOXES; box++) {
            int column = left + box * BOX_WIDTH + threadIdx.x % 32 * 2;
            bool exists = finish.bias && column < (int)product.n;
            pairs[box] = {};
            if (exists && finish.bias_dtype == DTYPE_FP32)
                pairs[box] = *(const uint2 *)((const float *)finish.bias + column);
            else if (exists)
                pairs[box].x = *(const uint32_t *)((const Half *)finish.bias + column);
        }
    }

    // Each box has a branch of its own. Were these alike, the compiler would make one of them that
    // indexes the sums in memory.
    template <int BOX = 0>
    __device__ __forceinline__ void
    add(BoxValues<Half> &values, const uint32_t (&sums)[COLUMNS / 2], int box, DType dtype) const {
        if constexpr (BOX + 1 < BOXES)
            if (box != BOX)
                return add<BOX + 1>(values, sums, box, dtype);
        uint2 bits;
        asm volatile("mov.b32 %0, %2; mov.b32 %1, %3; // box %4"
                     : "=r"(bits.x), "=r"(bits.y)
                     : "r"(pairs[BOX].x), "r"(pairs[BOX].y), "n"(BOX));
        float2 own = dtype == DTYPE_FP32 ? float2{__uint_as_float(bits.x), __uint_as_float(bits.y)}
                                         : unpack_halves<Half>(bits.x);
#pragma unroll
        for (int i = 0; i < values.COUNT; i += 4) {
            float left = __shfl_sync(~0u, own.x, i + threadIdx.x % 4);
            float right = __shfl_sync(~0u, own.y, i + threadIdx.x % 4);
#pragma unroll
            for (int j = i; j < i + 4; j++)
                asm volatile("add.rn.f32 %0, %1, %2; // box %3"
                             : "=f"(values.at[j])
                             : "f"(__uint_as_float(sums[BOX * values.COUNT + j])),
                               "f"(j % 2 ? right : left), "n"(BOX));
        }
    }
};
