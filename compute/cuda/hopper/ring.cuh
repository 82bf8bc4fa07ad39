// The ring of slices in shared memory, which TMA fills and wgmma empties.
#pragma once

#include "compute/cuda/hopper/plan.cuh"

// A thread's place in it.
template <int STAGES> struct RingPosition {
    int stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) {
            stage = 0;
            parity ^= 1;
        }
    }

    __device__ void skip(unsigned count) {
        parity ^= (stage + count) / STAGES % 2;
        stage = (stage + count) % STAGES;
    }
};

template <int COLUMNS> struct alignas(1024) Stage {
    char a[TILE_ROWS][SLICE_BYTES], b[COLUMNS][SLICE_BYTES];
};

template <int STAGES> struct RingBarriers {
    Barrier full[STAGES], empty[STAGES];

    // By the whole block.
    __device__ void initialise(int consumers) {
        if (threadIdx.x < STAGES) {
            full[threadIdx.x].initialise(1);
            empty[threadIdx.x].initialise(consumers);
            publish_to_tma();
        }
        __syncthreads();
    }

    // Returns the barrier that the copies must tell. On the first lap it does not wait.
    __device__ Barrier &claim(RingPosition<STAGES> at, int bytes) {
        empty[at.stage].wait(at.parity ^ 1);
        full[at.stage].arrive_expecting(bytes);
        return full[at.stage];
    }
};

// The weights do not depend on the kernel before, so they can set out for the L2 cache while it
// runs.
template <Operands OPERANDS>
__device__ void prefetch_slices(const CUtensorMap &weights, int3 at, int count) {
    constexpr int MOST = 16;
    for (int i = 0; i < min(count, MOST); i++, at.x += SLICE_BYTES / operand_bytes(OPERANDS))
        prefetch_box(weights, at);
}

// A consumer warp's sums over the next `count` slices, of which there is at least one. Its group
// takes one half of the tile's rows, or both. `wind_up` is called as the last products start.
template <Operands OPERANDS, int HALVES, int COLUMNS, int STAGES, typename Release, typename WindUp>
__device__ __forceinline__ void
multiply_slices(uint32_t (&sums)[HALVES][COLUMNS / 2], Stage<COLUMNS> *stages,
                RingBarriers<STAGES> &barriers, RingPosition<STAGES> &ring, int count, int warp,
                Release release, WindUp wind_up) {
    constexpr int HALF_CHUNKS = GROUP_ROWS * SLICE_BYTES / CHUNK_BYTES;
    int previous = 0;
#pragma unroll 1
    for (int slice = 0; slice < count; slice++, ring.advance()) {
        uint64_t a =
            describe_rows(stages[ring.stage].a[HALVES == 1 ? warp / GROUP_WARPS * GROUP_ROWS : 0]);
        uint64_t b = describe_rows(stages[ring.stage].b);
        barriers.full[ring.stage].wait(ring.parity);
        begin_products();
#pragma unroll
        for (int chunk = 0; chunk < SLICE_BYTES / CHUNK_BYTES; chunk += STEP_BYTES / CHUNK_BYTES)
#pragma unroll
            for (int half = 0; half < HALVES; half++)
                start_product<OPERANDS>(sums[half], a + half * HALF_CHUNKS + chunk, b + chunk,
                                        slice > 0 || chunk > 0);
        commit_products();
        wait_for_products<1>(); // this slice stays in flight, so the Tensor Cores never idle
        if (slice > 0)
            release(previous);
        previous = ring.stage;
    }
    wind_up();
    wait_for_products<0>();
#pragma unroll
    for (auto &some : sums)
        pin(some);
    release(previous);
}
