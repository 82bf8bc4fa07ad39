// What the few-row kernels share: the Tensor Core step, and the way from partial sums to the
// result. K is cut into parts among blocks and into slices among warps, and both are added up in
// order.
#pragma once

#include "compute/cuda/gemm/divide.cuh"
#include "compute/cuda/gemm/finish.cuh"
#include "compute/cuda/gemm/halves.cuh"
#include "compute/cuda/gemm/skinny.cuh"

namespace skinny {

// The weights are mma's 16-wide operand, so that only 8 rows need padding.
constexpr int TILE_COLUMNS = 16, TILE_ROWS = 8;

// Along K: the values in a 16-byte vector, and those that two mma take.
constexpr int LANE_DEPTH = 8, CHUNK_DEPTH = 4 * LANE_DEPTH;

// Between rows of sums in shared memory; it spreads a tile over all banks.
constexpr int SUMS_PADDING = 4;

// The 8 values at `values`, of which those from `present` on read as 0.
template <typename T> __device__ uint4 load_tail(const T *values, int64_t present) {
    if (present <= 0)
        return {};
    const uint4 all = __ldg(reinterpret_cast<const uint4 *>(values));
    const auto keep = [&](int at) { return present > at + 1 ? ~0u : present > at ? 0xffffu : 0; };
    return {all.x & keep(0), all.y & keep(2), all.z & keep(4), all.w & keep(6)};
}

// A block's corner of the result, and its sums in shared memory as [slice][row][column].
struct BlockSums {
    float *values;
    int slices, rows;
    int columns; // a power of two
    int first_row;
    int64_t first_column;

    __device__ float &at(int slice, int row, int column) const {
        return values[(slice * rows + row) * (columns + SUMS_PADDING) + column];
    }

    template <int Tiles, int RowTiles>
    __device__ void put(int slice, int column, const float (&sums)[Tiles][RowTiles][4]) const {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < RowTiles * 4; i++) {
            const int row = i / 4 * TILE_ROWS + lane % 4 * 2 + i % 2;
#pragma unroll
            for (int tile = 0; tile < Tiles; tile++)
                if (row < rows)
                    at(slice, row, column + tile * TILE_COLUMNS + lane / 4 + i % 4 / 2 * 8) =
                        sums[tile][i / 4][i % 4];
        }
    }

    // The whole block calls this after put(). The grid's y counts the parts.
    __device__ void store(const SkinnyProduct &product) const {
        __syncthreads();
        const bool whole = gridDim.y == 1;
        const DType dtype = whole ? product.out_dtype : DTYPE_FP32;
        void *out = whole ? product.out : product.workspace;
        const int64_t stride = whole ? product.out_stride : product.n;
        const int64_t corner = (blockIdx.y * product.m + first_row) * stride + first_column;
        const int shift = __ffs(columns) - 1;
        for (int i = threadIdx.x * 4; i < rows * columns; i += blockDim.x * 4) {
            const int row = i >> shift, column = i & (columns - 1);
            float4 sum = {};
#pragma unroll 4
            for (int slice = 0; slice < slices; slice++) {
                const float4 term = reinterpret_cast<const float4 &>(at(slice, row, column));
                sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
            }
            if (whole && first_column + column < product.n)
                sum =
                    finish_four(product.finish, dtype, first_row + row, first_column + column, sum);
            store_four(dtype, out, corner + row * stride + column, sum,
                       product.n - first_column - column);
        }
    }
};

// Lets add_parts' kernel take its place on the GPU early; it still waits for this one's results.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.y > 1)
        asm volatile("griddepcontrol.launch_dependents;");
#endif
}

bool is_valid(const SkinnyProduct &product);

int device_attribute(cudaDeviceAttr attribute);
int multiprocessors();

// How many parts of K give every multiprocessor a block, if `blocks` cover the result.
int count_parts(int64_t blocks, int64_t k);

// Adds the parts in the workspace into the result, if there are several.
cudaError_t add_parts(const SkinnyProduct &product, int parts, cudaStream_t stream);

template <typename... Arguments>
cudaError_t launch(void (*kernel)(SkinnyProduct, Arguments...), dim3 grid, int threads,
                   int shared_bytes, cudaStream_t stream, const SkinnyProduct &product,
                   Arguments... arguments) {
    cudaError_t status =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    if (status != cudaSuccess)
        return status;
    kernel<<<grid, threads, shared_bytes, stream>>>(product, arguments...);
    status = cudaGetLastError();
    return status == cudaSuccess ? add_parts(product, grid.y, stream) : status;
}

} // namespace skinny
