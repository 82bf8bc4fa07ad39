// The dense kernel for Hopper. One block stays on each multiprocessor and takes tile after tile.
// Its producer warp keeps a ring of slices filled by TMA, running ahead into the next tile, while
// eight consumer warps multiply them with wgmma and hand the results back to TMA. Blocks may work
// in pairs, one tile above the other: each then fetches half of `b` for both.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "compute/cuda/hopper/instructions.cuh"

constexpr int TILE_ROWS = 128, WARP_ROWS = 16, CONSUMER_WARPS = TILE_ROWS / WARP_ROWS;
constexpr int HOPPER_THREADS = (CONSUMER_WARPS + 1) * 32;

struct HopperPlan {
    CUtensorMap a, b, out;
    DenseProduct product;
    TileGrid grid; // of a whole cluster's tiles
    int cluster;   // 1 or 2 blocks
    int slices;
    bool out_is_mapped; // TMA can store only rows that are aligned
};

template <int COLUMNS> struct alignas(1024) HopperShared {
    static constexpr int STAGES = 192 * 1024 / ((TILE_ROWS + COLUMNS) * SLICE_BYTES);
    struct Stage {
        char a[TILE_ROWS][SLICE_BYTES], b[COLUMNS][SLICE_BYTES];
    } stages[STAGES];
    char outboxes[CONSUMER_WARPS][2][WARP_ROWS * SLICE_BYTES];
    Barrier full[STAGES], empty[STAGES];
};

template <int STAGES> struct RingPosition {
    int stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) {
            stage = 0;
            parity ^= 1;
        }
    }
};

// Calls visit with the first column, first row and batch of each of this block's tiles.
template <int COLUMNS, typename Visit>
__device__ void for_each_tile(const HopperPlan &plan, Visit visit) {
    unsigned rank = blockIdx.x % plan.cluster, clusters = gridDim.x / plan.cluster;
    for (unsigned tile = blockIdx.x / plan.cluster; tile < plan.grid.count; tile += clusters) {
        TilePlace place = plan.grid.place(tile);
        visit(make_int3(place.column * COLUMNS, (place.row * plan.cluster + rank) * TILE_ROWS,
                        place.batch));
    }
}

template <Operands OPERANDS, int COLUMNS>
__device__ void produce(const HopperPlan &plan, HopperShared<COLUMNS> &shared) {
    RingPosition<HopperShared<COLUMNS>::STAGES> ring;
    int share = blockIdx.x % plan.cluster * COLUMNS / 2;
    for_each_tile<COLUMNS>(plan, [&](int3 tile) {
        int3 a = {0, tile.y, plan.product.a.batch_stride ? tile.z : 0};
        int3 b = {0, tile.x + share, plan.product.b.batch_stride ? tile.z : 0};
        for (int slice = 0; slice < plan.slices; slice++, ring.advance()) {
            auto &stage = shared.stages[ring.stage];
            Barrier &full = shared.full[ring.stage];
            a.x = b.x = slice * (SLICE_BYTES / operand_bytes(OPERANDS));
            shared.empty[ring.stage].wait(ring.parity ^ 1); // passes at once on the first lap
            full.arrive_expecting(sizeof stage);
            load_box(stage.a, plan.a, a, full);
            if (plan.cluster == 2)
                load_box_for_pair(stage.b[share], plan.b, b, full);
            else
                load_box(stage.b, plan.b, b, full);
        }
    });
}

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

template <Operands OPERANDS, int COLUMNS>
__device__ void consume(const HopperPlan &plan, HopperShared<COLUMNS> &shared, int warp) {
    RingPosition<HopperShared<COLUMNS>::STAGES> ring;
    int lane = threadIdx.x % 32, turn = 0;
    uint32_t sums[COLUMNS / 2] = {};
    auto release = [&](int stage) {
        if (plan.cluster == 1 && lane == 0)
            shared.empty[stage].arrive();
        if (plan.cluster == 2 && lane < 2)
            shared.empty[stage].arrive_in(lane);
    };
    for_each_tile<COLUMNS>(plan, [&](int3 tile) {
        int previous = 0;
        for (int slice = 0; slice < plan.slices; slice++, ring.advance()) {
            uint64_t a = describe_rows(shared.stages[ring.stage].a[warp / 4 * 4 * WARP_ROWS]);
            uint64_t b = describe_rows(shared.stages[ring.stage].b);
            shared.full[ring.stage].wait(ring.parity);
            begin_products();
#pragma unroll
            for (int chunk = 0; chunk < SLICE_BYTES / CHUNK_BYTES;
                 chunk += STEP_BYTES / CHUNK_BYTES)
                start_product<OPERANDS>(sums, a + chunk, b + chunk, slice > 0 || chunk > 0);
            commit_products();
            wait_for_products<1>(); // this slice stays in flight, so the Tensor Cores never idle
            if (slice > 0)
                release(previous);
            previous = ring.stage;
        }
        wait_for_products<0>();
        pin(sums);
        release(previous);

        tile.y += warp * WARP_ROWS;
        DType out = plan.product.out_dtype;
        if (operand_bytes(OPERANDS) > 1 && (out == DTYPE_FP16 || out == DTYPE_BF16))
            store_sums<uint16_t>(sums, plan, tile, shared.outboxes[warp], turn);
        else
            store_sums<uint32_t>(sums, plan, tile, shared.outboxes[warp], turn);
    });
    wait_for_stores<0>();
}

template <Operands OPERANDS, int COLUMNS>
__global__ void __launch_bounds__(HOPPER_THREADS, 1)
    hopper_kernel(const __grid_constant__ HopperPlan plan) {
    extern __shared__ __align__(1024) char hopper_memory[];
    auto &shared = *(HopperShared<COLUMNS> *)hopper_memory;
    if (threadIdx.x < shared.STAGES) {
        shared.full[threadIdx.x].initialise(1);
        shared.empty[threadIdx.x].initialise(CONSUMER_WARPS * plan.cluster);
        publish_to_tma();
    }
    synchronise_cluster();
    // The shuffle shows the compiler that a warp's threads agree.
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < CONSUMER_WARPS)
        consume<OPERANDS>(plan, shared, warp);
    else if (threadIdx.x % 32 == 0)
        produce<OPERANDS>(plan, shared);
    __syncwarp();
    synchronise_cluster(); // the other block may still be arriving at this one's barriers
}
