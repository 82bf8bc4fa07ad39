// The Hopper kernel for a deep 16-bit product that has too few tiles for the card. The blocks of a
// cluster divide one tile's K. Each then gets all the partial sums of a few rows, and finishes
// those.
#pragma once

#include "compute/cuda/gemm/finish.cuh"
#include "compute/cuda/hopper/ring.cuh"

constexpr int SPLIT_DEPTH = SLICE_BYTES / 2; // of a slice
constexpr int SPLIT_COLUMNS = 64, SPLIT_STAGES = 7, SPLIT_THREADS = (CONSUMER_WARPS + 1) * 32;

struct alignas(1024) SplitShared {
    Stage<SPLIT_COLUMNS> stages[SPLIT_STAGES];
    float inbox[TILE_ROWS][SPLIT_COLUMNS + 8]; // this block's rows from each block in turn
    RingBarriers<SPLIT_STAGES> barriers;
};

// A block's share of the work.
struct SplitPart {
    int rank, top, left, first_slice, slices, rows;

    __device__ explicit SplitPart(const HopperPlan &plan)
        : rank(blockIdx.x), top(blockIdx.z * TILE_ROWS), left(blockIdx.y * SPLIT_COLUMNS),
          first_slice(plan.slices * rank / plan.cluster),
          slices(plan.slices * (rank + 1) / plan.cluster - first_slice),
          rows(TILE_ROWS / plan.cluster) {
    }
};

__device__ inline void produce_part(const HopperPlan &plan, SplitShared &shared,
                                    const SplitPart &part) {
    RingPosition<SPLIT_STAGES> ring;
    int k = part.first_slice * SPLIT_DEPTH;
#pragma unroll 1
    for (int slice = 0; slice < part.slices; slice++, k += SPLIT_DEPTH, ring.advance()) {
        auto &stage = shared.stages[ring.stage];
        Barrier &full = shared.barriers.claim(ring, sizeof stage);
        load_box(stage.a, plan.a, {k, part.top, 0}, full);
        load_box(stage.b, plan.b, {k, part.left, 0}, full);
    }
}

template <Operands OPERANDS>
__device__ void send_sums(const HopperPlan &plan, SplitShared &shared, const SplitPart &part,
                          int warp) {
    const int lane = threadIdx.x % 32, top = warp * WARP_ROWS;
    RingPosition<SPLIT_STAGES> ring;
    uint32_t halves[1][SPLIT_COLUMNS / 2] = {};
    const auto &sums = halves[0];
    multiply_slices<OPERANDS>(
        halves, shared.stages, shared.barriers, ring, part.slices, warp,
        [&](int stage) {
            if (lane == 0)
                shared.barriers.empty[stage].arrive();
        },
        [] {});
    if (part.top + top >= plan.product.m)
        return;
    const int owner = top / part.rows, row = (part.rank - owner) * part.rows + top + lane / 4;
#pragma unroll
    for (int i = 0; i < SPLIT_COLUMNS / 2; i += 2)
        store_in(owner, &shared.inbox[row + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2], sums[i],
                 sums[i + 1]);
}

template <Operands OPERANDS>
__global__ void __launch_bounds__(SPLIT_THREADS, 1)
    split_kernel(const __grid_constant__ HopperPlan plan) {
    constexpr int RUN = 4, ACROSS = SPLIT_COLUMNS / RUN, DOWN = CONSUMER_WARPS * 32 / ACROSS;
    extern __shared__ __align__(1024) char hopper_memory[];
    auto &shared = *(SplitShared *)hopper_memory;
    const DenseProduct &product = plan.product;
    const SplitPart part(plan);
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), column = threadIdx.x % ACROSS * RUN;
    const int top = part.top + part.rank * part.rows;
    const int rows = warp < CONSUMER_WARPS && part.left + column < product.n
                         ? min(part.rows, (int)product.m - top)
                         : 0;
    if (threadIdx.x == CONSUMER_WARPS * 32) {
        prefetch_map(plan.a);
        if (part.top == 0)
            prefetch_slices<OPERANDS>(plan.b, {part.first_slice * SPLIT_DEPTH, part.left, 0},
                                      part.slices);
    }
    shared.barriers.initialise(CONSUMER_WARPS);
    synchronise_cluster(); // a block must have started before another writes to it
    await_earlier_kernels();
    FinishOperands operands;
    int row = threadIdx.x / ACROSS;
    if (warp < CONSUMER_WARPS) {
        if (row < rows)
            operands.fetch(product.finish, product.out_dtype, top + row, part.left + column);
        __syncwarp();
        send_sums<OPERANDS>(plan, shared, part, warp);
    } else if (threadIdx.x % 32 == 0) {
        produce_part(plan, shared, part);
    }
    __syncwarp();
    synchronise_cluster();
#pragma unroll 1
    while (row < rows) {
        float4 sums = {};
#pragma unroll 2
        for (int from = row; from < TILE_ROWS; from += part.rows) {
            float4 some = *(const float4 *)&shared.inbox[from][column];
            sums = {sums.x + some.x, sums.y + some.y, sums.z + some.z, sums.w + some.w};
        }
        store_four(product.out_dtype, product.out, (top + row) * product.n + part.left + column,
                   operands.apply(product.finish, sums), RUN);
        if ((row += DOWN) < rows)
            operands.fetch(product.finish, product.out_dtype, top + row, part.left + column);
    }
}
