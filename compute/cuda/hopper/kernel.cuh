// The dense kernel for Hopper. One block stays on each multiprocessor and takes tile after tile.
// Its producer warp keeps a ring of slices filled by TMA, running ahead into the next tile, while
// eight consumer warps multiply them with wgmma and hand the results back to TMA. Blocks may work
// in pairs, one tile above the other: each then fetches half of `b` for both.
// What the finish adds or multiplies by comes through the ring too, after a tile's slices.
//
// The two groups of consumers either share each tile, or work IN_TURNS on whole tiles: one then
// finishes and stores its sums while the other has the Tensor Cores.
#pragma once

#include "compute/cuda/hopper/results.cuh"
#include "compute/cuda/hopper/ring.cuh"

template <int COLUMNS> struct alignas(1024) HopperShared {
    static constexpr int STAGES = 192 * 1024 / sizeof(Stage<COLUMNS>);
    // Of 16-bit results: in a tile, and in a stage.
    static constexpr int BOXES = COLUMNS / BOX_WIDTH, STAGE_BOXES = COLUMNS < TILE_ROWS ? 1 : 2;
    Stage<COLUMNS> stages[STAGES];
    char outboxes[CONSUMER_WARPS][2][WARP_ROWS * SLICE_BYTES];
    RingBarriers<STAGES> barriers;
    Barrier turns[2]; // of each group

    __device__ char *box_in(int stage, int box) {
        return (char *)&stages[stage] + box % STAGE_BOXES * TILE_ROWS * SLICE_BYTES;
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
#pragma unroll 1
        for (int slice = 0; slice < plan.slices; slice++, ring.advance()) {
            auto &stage = shared.stages[ring.stage];
            a.x = b.x = slice * (SLICE_BYTES / operand_bytes(OPERANDS));
            Barrier &full = shared.barriers.claim(ring, sizeof stage);
            load_box(stage.a, plan.a, a, full);
            if (plan.cluster == 2)
                load_box_for_pair(stage.b[share], plan.b, b, full);
            else
                load_box(stage.b, plan.b, b, full);
        }
#pragma unroll 1
        for (int box = 0; plan.product.finish.other && box < shared.BOXES; ring.advance()) {
            int count = min(shared.STAGE_BOXES, shared.BOXES - box);
            Barrier &full = shared.barriers.claim(ring, count * TILE_ROWS * SLICE_BYTES);
            for (; count > 0; count--, box++)
                load_box(shared.box_in(ring.stage, box), plan.other,
                         {tile.x + box * BOX_WIDTH, tile.y, 0}, full);
        }
    });
}

template <Operands OPERANDS, int COLUMNS, bool IN_TURNS>
__device__ void consume(const HopperPlan &plan, HopperShared<COLUMNS> &shared, int warp) {
    using Half = std::conditional_t<OPERANDS == Operands::FP16, __half, __nv_bfloat16>;
    constexpr bool IS_HALF = operand_bytes(OPERANDS) == 2;
    constexpr DType HALF = OPERANDS == Operands::FP16 ? DTYPE_FP16 : DTYPE_BF16;
    const GpuFinish &finish = plan.product.finish;
    const DType out = plan.product.out_dtype;
    RingPosition<HopperShared<COLUMNS>::STAGES> ring;
    int lane = threadIdx.x % 32, outbox = 0;
    const int group = warp / GROUP_WARPS;
    unsigned tiles = 0;
    uint32_t halves[IN_TURNS ? 2 : 1][COLUMNS / 2] = {};
    auto release = [&](int stage) {
        if (plan.cluster == 1 && lane == 0)
            shared.barriers.empty[stage].arrive();
        if (plan.cluster == 2 && lane < 2)
            shared.barriers.empty[stage].arrive_in(lane);
    };
    auto join_other = [&](BoxValues<Half> &values, int box) {
        shared.barriers.full[ring.stage].wait(ring.parity);
        values.join(shared.box_in(ring.stage, box) + warp * WARP_ROWS * SLICE_BYTES, finish.gates);
        if ((box + 1) % shared.STAGE_BOXES == 0 || box + 1 == shared.BOXES) {
            __syncwarp();
            release(ring.stage);
            ring.advance();
        }
    };
    auto store = [&](const auto &sums, const Bias<Half, COLUMNS> &bias, int3 at) {
        if (IN_TURNS || (IS_HALF && out == HALF && plan.out_is_mapped)) {
            // Unrolled, this would take longer to fetch than to run.
#pragma unroll 1
            for (int box = 0; box < shared.BOXES; box++, at.x += BOX_WIDTH) {
                BoxValues<Half> values;
                bias.add(values, sums, box, finish.bias_dtype);
                if (finish.activation)
                    activate_all(values.at, finish.activation);
                if (!IN_TURNS && finish.other)
                    join_other(values, box);
                values.store(shared.outboxes[warp][outbox ^= 1], plan.out, at);
            }
        } else if (operand_bytes(OPERANDS) > 1 && (out == DTYPE_FP16 || out == DTYPE_BF16)) {
            store_sums<uint16_t>(sums, plan, at, shared.outboxes[warp], outbox);
        } else {
            store_sums<uint32_t>(sums, plan, at, shared.outboxes[warp], outbox);
        }
    };
    for_each_tile<COLUMNS>(plan, [&](int3 tile) {
        if (IN_TURNS && tiles++ % 2 != group)
            return ring.skip(plan.slices);
        Bias<Half, COLUMNS> bias;
        if constexpr (IS_HALF)
            bias.fetch(plan.product, tile.x);
        if (IN_TURNS && tiles > 1)
            shared.turns[group].wait((tiles - 2) / 2 % 2);
        multiply_slices<OPERANDS>(halves, shared.stages, shared.barriers, ring, plan.slices, warp,
                                  release, [&] {
                                      if (IN_TURNS && lane == 0)
                                          shared.turns[group ^ 1].arrive();
                                  });
        tile.y += (IN_TURNS ? warp % GROUP_WARPS : warp) * WARP_ROWS;
#pragma unroll
        for (const auto &sums : halves) {
            store(sums, bias, tile);
            tile.y += GROUP_ROWS;
        }
    });
    wait_for_stores<0>();
}

template <Operands OPERANDS, int COLUMNS, bool IN_TURNS>
__global__ void __launch_bounds__(HOPPER_THREADS, 1)
    hopper_kernel(const __grid_constant__ HopperPlan plan) {
    extern __shared__ __align__(1024) char hopper_memory[];
    auto &shared = *(HopperShared<COLUMNS> *)hopper_memory;
    if (threadIdx.x == CONSUMER_WARPS * 32) {
        prefetch_map(plan.a);
        prefetch_map(plan.b);
        if (plan.out_is_mapped)
            prefetch_map(plan.out);
        if (plan.product.finish.other)
            prefetch_map(plan.other);
        TilePlace first = plan.grid.place(blockIdx.x / plan.cluster);
        int left = first.column * COLUMNS + blockIdx.x % plan.cluster * COLUMNS / 2;
        if (first.row == 0 && first.batch == 0)
            prefetch_slices<OPERANDS>(plan.b, {0, left, 0}, plan.slices);
    }
    // Also at the end, since the other block may still be arriving at this one's barriers.
    auto meet_other_block = [&] {
        __syncwarp();
        if (plan.cluster == 2)
            synchronise_cluster();
    };
    if (IN_TURNS && threadIdx.x < 2)
        shared.turns[threadIdx.x].initialise(GROUP_WARPS);
    shared.barriers.initialise((IN_TURNS ? GROUP_WARPS : CONSUMER_WARPS) * plan.cluster);
    meet_other_block();
    await_earlier_kernels();
    // The shuffle shows the compiler that a warp's threads agree.
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < CONSUMER_WARPS) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        consume<OPERANDS, COLUMNS, IN_TURNS>(plan, shared, warp);
        meet_other_block();
    } else {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == CONSUMER_WARPS * 32)
            produce<OPERANDS>(plan, shared);
        meet_other_block();
    }
}
