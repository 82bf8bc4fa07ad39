// What all dense kernels share: the order of the tiles, their layout in shared memory, and the
// names of the Tensor Cores' operand types.
#pragma once

#include "compute/cuda/gemm/dense.cuh"
#include "compute/cuda/gemm/divide.cuh"
#include "compute/cuda/overlap.cuh"

// A tile's operands pass through shared memory in slices of this many bytes of K, whatever the
// dtype. Rows move in chunks, and one Tensor Core instruction takes a step.
constexpr int SLICE_BYTES = 128, STEP_BYTES = 32, CHUNK_BYTES = 16;

enum class Operands { FP16, BF16, TF32, S8S8, S8U8, U8S8, U8U8, FP64 };

__host__ __device__ constexpr int operand_bytes(Operands operands) {
    switch (operands) {
    case Operands::FP16:
    case Operands::BF16: return 2;
    case Operands::TF32: return 4;
    case Operands::FP64: return 8;
    default: return 1;
    }
}

// Where a row's chunk lies in a slice. Eight rows keep the same chunk in different banks. This is
// also the layout that TMA and wgmma call the 128-byte swizzle.
__device__ inline int swizzled(int row, int chunk) {
    return row * SLICE_BYTES + (chunk ^ (row & 7)) * CHUNK_BYTES;
}

__device__ inline uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

struct TilePlace {
    unsigned batch, row, column; // in tiles
};

struct TileGrid {
    unsigned rows, columns, count; // `count` covers all batches

    // Tiles run down bands of a few rows, so that those in flight share operands in the L2 cache.
    __device__ TilePlace place(unsigned index) const {
        constexpr unsigned BAND = 8;
        unsigned within = index % (rows * columns);
        unsigned first = within / columns / BAND * BAND, height = min(BAND, rows - first);
        within -= first * columns;
        return {index / (rows * columns), first + within % height, within / height};
    }
};

inline int64_t count_tiles(const DenseProduct &product, int rows, int columns) {
    return product.batch * divide_up(product.m, rows) * divide_up(product.n, columns);
}

// False if there are more tiles than a launch can number.
inline bool cut_into_tiles(const DenseProduct &product, int rows, int columns, TileGrid *grid) {
    int64_t count = count_tiles(product, rows, columns);
    *grid = {(unsigned)divide_up(product.m, rows), (unsigned)divide_up(product.n, columns),
             (unsigned)count};
    return count <= INT32_MAX;
}

// The launchers that dense_multiply chooses among. They take valid products that have results.
cudaError_t dense_by_mma(const DenseProduct &product, Operands operands, cudaStream_t stream);
cudaError_t dense_by_fma(const DenseProduct &product, cudaStream_t stream);
cudaError_t dense_by_small_tiles(const DenseProduct &product, cudaStream_t stream);
bool wgmma_takes(const DenseProduct &product, Operands operands);
cudaError_t dense_by_wgmma(const DenseProduct &product, Operands operands, cudaStream_t stream);
