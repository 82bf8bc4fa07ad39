// The dense kernel for every GPU since sm_80. A block streams slices of its tile's operands through
// shared memory with cp.async, and a Core multiplies them. A Core has:
//   ROWS, COLUMNS, VALUE_BYTES   the size of a tile and of an operand's values
//   THREADS                      the size of a block
//   add(a, b)                    adds the product of two slices to the thread's sums
//   for_each(visit)              calls visit(row, column, sum) for each of them
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#include "compute/cuda/gemm/dense_tiles.cuh"

// Three stages of the largest tile fit the 99 KB of the smallest GPUs.
constexpr int PIPELINE_STAGES = 3;

__device__ inline void copy_chunk(char *target, const char *source) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(shared_address(target)),
                 "l"(source)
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
    const char *source;
    int64_t pass_stride, bytes_left;
    int rows_left;

    __device__ SliceCopier(const DenseOperand &operand, int64_t batch, int64_t first, int64_t rows,
                           int64_t k) {
        int64_t row = first + threadIdx.x / CHUNKS, offset = threadIdx.x % CHUNKS * CHUNK_BYTES;
        source = (const char *)operand.data +
                 (batch * operand.batch_stride + row * operand.row_stride) * VALUE_BYTES + offset;
        pass_stride = PASS * operand.row_stride * VALUE_BYTES;
        bytes_left = k * VALUE_BYTES - offset;
        rows_left = min(rows - row, (int64_t)ROWS);
    }

    __device__ void copy_next(char *slice) {
        int row = threadIdx.x / CHUNKS;
        char *target = slice + swizzled(row, threadIdx.x % CHUNKS);
        if (ROWS >= PASS && rows_left > ROWS - PASS && bytes_left >= CHUNK_BYTES) {
#pragma unroll
            for (int pass = 0; pass < ROWS / PASS; pass++)
                copy_chunk(target + pass * PASS * SLICE_BYTES, source + pass * pass_stride);
        } else { // at an edge
#pragma unroll 1
            for (int pass = 0; pass * PASS + row < ROWS; pass++, target += PASS * SLICE_BYTES) {
                if (pass * PASS >= rows_left || bytes_left <= 0)
                    *(uint4 *)target = {};
                else if (bytes_left < CHUNK_BYTES)
                    copy_part(target, source + pass * pass_stride, bytes_left);
                else
                    copy_chunk(target, source + pass * pass_stride);
            }
        }
        source += SLICE_BYTES;
        bytes_left -= SLICE_BYTES;
    }
};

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
    pipeline_kernel(DenseProduct product, TileGrid grid) {
    constexpr int A_BYTES = Core::ROWS * SLICE_BYTES;
    constexpr int STAGE_BYTES = A_BYTES + Core::COLUMNS * SLICE_BYTES;
    extern __shared__ __align__(128) char stages[];
    TilePlace place = grid.place(blockIdx.x);
    SliceCopier<Core, Core::ROWS> a(product.a, place.batch, (int64_t)place.row * Core::ROWS,
                                    product.m, product.k);
    SliceCopier<Core, Core::COLUMNS> b(product.b, place.batch,
                                       (int64_t)place.column * Core::COLUMNS, product.n, product.k);
    int slices = divide_up(product.k * Core::VALUE_BYTES, SLICE_BYTES);
    auto stage = [&](int slice) { return stages + slice % PIPELINE_STAGES * STAGE_BYTES; };
    auto request = [&](int slice) {
        if (slice < slices) {
            a.copy_next(stage(slice));
            b.copy_next(stage(slice) + A_BYTES);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    Core core = {};
    for (int slice = 0; slice < PIPELINE_STAGES - 1; slice++)
        request(slice);
#pragma unroll 1
    for (int slice = 0; slice < slices; slice++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(PIPELINE_STAGES - 2) : "memory");
        __syncthreads(); // this slice has arrived, and everyone is done with the one before
        request(slice + PIPELINE_STAGES - 1);
        core.add(stage(slice), stage(slice) + A_BYTES);
    }

    if constexpr (std::is_same_v<typename Core::Sum, float>) {
        if (product.out_dtype == DTYPE_FP16)
            return store_tile<__half>(core, product, place);
        if (product.out_dtype == DTYPE_BF16)
            return store_tile<__nv_bfloat16>(core, product, place);
    }
    store_tile<typename Core::Sum>(core, product, place);
}

template <typename Core>
cudaError_t launch_pipeline(const DenseProduct &product, cudaStream_t stream) {
    constexpr int BYTES = PIPELINE_STAGES * (Core::ROWS + Core::COLUMNS) * SLICE_BYTES;
    TileGrid grid;
    if (!cut_into_tiles(product, Core::ROWS, Core::COLUMNS, &grid))
        return cudaErrorInvalidValue;
    cudaError_t status = cudaFuncSetAttribute(pipeline_kernel<Core>,
                                              cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES);
    if (status != cudaSuccess)
        return status;
    cudaLaunchConfig_t launch = {grid.count, Core::THREADS, BYTES, stream, nullptr, 0};
    return cudaLaunchKernelEx(&launch, pipeline_kernel<Core>, product, grid);
}
