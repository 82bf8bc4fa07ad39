// The dense kernel for every GPU since sm_80. A block streams slices of its tile's operands through
// shared memory with cp.async, and a Core multiplies them. A Core has:
//   ROWS, COLUMNS, VALUE_BYTES   the size of a tile and of an operand's values
//   THREADS                      the size of a block
//   fetch(a, b, step)            loads a step of two slices into registers, if it FETCHES
//   add(a, b, step)              adds that step to the thread's sums
//   store(product, place, room)  stores them, with the help of the shared memory
#pragma once

#include "compute/cuda/floats.cuh"
#include "compute/cuda/gemm/dense_tiles.cuh"

// Three stages of 128 x 128 fit the 99 KB of the smallest GPUs.
constexpr int PIPELINE_STAGES = 3, SLICE_STEPS = SLICE_BYTES / STEP_BYTES;

__device__ inline void copy_chunk(char *target, const char *source, bool is_wanted = true) {
    asm volatile("{ .reg .pred wanted; setp.ne.s32 wanted, %2, 0;"
                 "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(
                     shared_address(target)),
                 "l"(source), "r"((int)is_wanted)
                 : "memory");
}

// Fills a chunk with `bytes` and then zeros. cp.async can do that itself, but compute-sanitizer
// counts it as reading the whole chunk, which may run past the operand.
__device__ inline void copy_part(char *target, const char *source, int bytes) {
#pragma unroll 1
    for (int at = 0; at < CHUNK_BYTES; at += 4) {
        auto byte = [&](int i) -> uint8_t { return at + i < bytes ? source[at + i] : 0; };
        if (at + 4 <= bytes)
            asm volatile(
                "cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(target + at)),
                "l"(source + at)
                : "memory");
        else
            *(uchar4 *)(target + at) = {byte(0), byte(1), byte(2), 0};
    }
}

// One thread's part in copying an operand's slices: the same chunk of every PASS-th row.
template <typename Core, int ROWS> struct SliceCopier {
    static constexpr int VALUE_BYTES = Core::VALUE_BYTES;
    static constexpr int CHUNKS = SLICE_BYTES / CHUNK_BYTES, PASS = Core::THREADS / CHUNKS;
    const char *source, *next; // in the slice's first pass, and in the one to come
    int64_t pass_stride;
    int rows_left, end_bytes; // from this thread's row and chunk on

    __device__ SliceCopier(const DenseOperand &operand, int64_t batch, int64_t first, int64_t rows,
                           int64_t k) {
        int64_t row = first + threadIdx.x / CHUNKS, offset = threadIdx.x % CHUNKS * CHUNK_BYTES;
        source = (const char *)operand.data +
                 (batch * operand.batch_stride + row * operand.row_stride) * VALUE_BYTES + offset;
        pass_stride = PASS * operand.row_stride * VALUE_BYTES;
        end_bytes = k * VALUE_BYTES % SLICE_BYTES - offset;
        rows_left = min(rows - first, (int64_t)ROWS) - threadIdx.x / CHUNKS;
    }

    __device__ char *target_in(char *slice) const {
        return slice + swizzled(threadIdx.x / CHUNKS, threadIdx.x % CHUNKS);
    }

    // One of `parts` parts of a whole slice. Rows beyond the end keep what they held, which only
    // reaches sums that are never stored.
    __device__ __forceinline__ void copy_part_of(char *slice, int part, int parts, bool is_wanted) {
        constexpr int PASSES = (ROWS + PASS - 1) / PASS;
        const int rows = is_wanted ? rows_left : 0;
        if (part == 0)
            next = source;
#pragma unroll
        for (int pass = part * PASSES / parts; pass < (part + 1) * PASSES / parts; pass++) {
            copy_chunk(target_in(slice) + pass * PASS * SLICE_BYTES, next, pass * PASS < rows);
            // The compiler would rather multiply each time, in several instructions.
            asm volatile("add.s64 %0, %0, %1;" : "+l"(next) : "l"(pass_stride));
        }
    }

    // The last slice, where K ends within it.
    __device__ void copy_end(char *slice) const {
        char *target = target_in(slice);
#pragma unroll 1
        for (int pass = 0; pass * PASS < rows_left; pass++, target += PASS * SLICE_BYTES) {
            if (end_bytes >= CHUNK_BYTES)
                copy_chunk(target, source + pass * pass_stride);
            else
                copy_part(target, source + pass * pass_stride, end_bytes);
        }
    }
};

// For a Core whose for_each(visit) calls visit(row, column, sum) for each of its sums.
template <typename Out, typename Core>
__device__ void store_tile(const Core &core, const DenseProduct &product, TilePlace place) {
    int64_t top = (int64_t)place.row * Core::ROWS, left = (int64_t)place.column * Core::COLUMNS;
    Out *out = (Out *)product.out + (place.batch * product.m + top) * product.n + left;
    int rows = min(product.m - top, (int64_t)Core::ROWS);
    int columns = min(product.n - left, (int64_t)Core::COLUMNS);
    core.for_each([&](int row, int column, typename Core::Sum sum) {
        if (row < rows && column < columns)
            out[row * product.n + column] = Out(sum);
    });
}

template <typename Core>
__global__ void __launch_bounds__(Core::THREADS, 1)
    pipeline_kernel(const __grid_constant__ DenseProduct product, TileGrid grid) {
    constexpr int A_BYTES = Core::ROWS * SLICE_BYTES;
    constexpr int STAGE_BYTES = A_BYTES + Core::COLUMNS * SLICE_BYTES;
    extern __shared__ __align__(128) char stages[];
    TilePlace place = grid.place(blockIdx.x);
    SliceCopier<Core, Core::ROWS> a(product.a, place.batch, (int64_t)place.row * Core::ROWS,
                                    product.m, product.k);
    SliceCopier<Core, Core::COLUMNS> b(product.b, place.batch,
                                       (int64_t)place.column * Core::COLUMNS, product.n, product.k);
    const int slices = divide_up(product.k * Core::VALUE_BYTES, SLICE_BYTES);
    const int whole_slices = product.k * Core::VALUE_BYTES / SLICE_BYTES;
    // The copies of a slice are spread over the steps of another, so that neither waits.
    auto request = [&](int slice, char *stage, int part, int parts) {
        a.copy_part_of(stage, part, parts, slice < whole_slices);
        b.copy_part_of(stage + A_BYTES, part, parts, slice < whole_slices);
        if (part + 1 < parts)
            return;
        if (slice == whole_slices && slice < slices) {
            a.copy_end(stage);
            b.copy_end(stage + A_BYTES);
        }
        a.source += SLICE_BYTES;
        b.source += SLICE_BYTES;
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    // Afterwards the next slice has arrived, and everyone has fetched all of this one.
    auto await_next = [] {
        asm volatile("cp.async.wait_group %0;" ::"n"(PIPELINE_STAGES - 2) : "memory");
        __syncthreads();
    };

    Core core = {};
    char *now = stages, *next = now + STAGE_BYTES, *spent = next + STAGE_BYTES;
    static_assert(PIPELINE_STAGES == 3);
    await_earlier_kernels();
    request(0, now, 0, 1);
    request(1, next, 0, 1);
    await_next();
    core.fetch(now, now + A_BYTES, 0);
#pragma unroll 1
    for (int slice = 0; slice < slices; slice++) {
#pragma unroll
        for (int step = 0; step < SLICE_STEPS - 1; step++) {
            core.fetch(now, now + A_BYTES, step + 1);
            request(slice + 2, spent, step, SLICE_STEPS - 1);
            core.add(now, now + A_BYTES, step);
        }
        if constexpr (!Core::FETCHES)
            core.add(now, now + A_BYTES, SLICE_STEPS - 1);
        await_next();
        core.fetch(next, next + A_BYTES, 0);
        if constexpr (Core::FETCHES)
            core.add(now, now + A_BYTES, SLICE_STEPS - 1);
        char *done = now;
        now = next;
        next = spent;
        spent = done;
    }
    __syncthreads();
    core.store(product, place, stages);
}

template <typename Core> constexpr int pipeline_bytes() {
    return PIPELINE_STAGES * (Core::ROWS + Core::COLUMNS) * SLICE_BYTES;
}

template <typename Core>
cudaError_t launch_pipeline(const DenseProduct &product, cudaStream_t stream) {
    TileGrid grid;
    if (!cut_into_tiles(product, Core::ROWS, Core::COLUMNS, &grid))
        return cudaErrorInvalidValue;
    cudaError_t status = prepare_kernel<pipeline_kernel<Core>>(pipeline_bytes<Core>());
    return status ? status
                  : launch_early(pipeline_kernel<Core>,
                                 {grid.count, Core::THREADS, pipeline_bytes<Core>()}, stream,
                                 product, grid);
}
