// The shuffled form of low-bit weights: first all codes, then all scales and zero points.
//
// A warp takes a group of 64 columns a step of 128 along K at a time. The codes lie as
// [group][step][tile][vector][lane], in vectors of 16 bytes. A lane's vectors for a tile hold 32
// pairs of neighbours along K, in the order of mma's registers. A pair has the same bits in the two
// halves of a word, so that one mask takes it out. Signed codes and their zero points are raised
// alike to be unsigned.
//
// For mma, a lane has 8 neighbours along K. That is not the order that mma documents, but the input
// is read the same way, and then needs no shuffle. wgmma reads the input itself, in its own order.
#pragma once

#include "compute/cuda/gemm/codes.cuh"
#include "compute/cuda/gemm/skinny_sums.cuh"

namespace skinny {

constexpr int GROUP_TILES = 4, GROUP_COLUMNS = GROUP_TILES * TILE_COLUMNS;
constexpr int STEP_CHUNKS = 4, STEP_DEPTH = STEP_CHUNKS * CHUNK_DEPTH;

// For one group and one block along K. Column c is at [c % 8][c / 8], so a lane's are together.
struct alignas(16) GroupScales {
    float scales[8][8];
    uint8_t zero_points[8][8];
};

struct CodesLayout {
    int bits;
    bool is_signed, for_wgmma;
    int64_t n, k, block;
    int64_t groups, steps, blocks;

    explicit CodesLayout(const CodesShape &shape) : n(shape.n), k(shape.k) {
        const DType dtype = shape.dtype;
        bits = dtype == DTYPE_INT8 || dtype == DTYPE_UINT8   ? 8
               : dtype == DTYPE_INT4 || dtype == DTYPE_UINT4 ? 4
                                                             : 2;
        is_signed = dtype == DTYPE_INT8 || dtype == DTYPE_INT4 || dtype == DTYPE_INT2;
        groups = divide_up(n, GROUP_COLUMNS);
        steps = divide_up(k, STEP_DEPTH);
        block = shape.block < k ? shape.block : (steps + 1) * STEP_DEPTH;
        blocks = divide_up(k, block);
        for_wgmma = suits_wgmma();
    }

    bool suits_wgmma() const;

    // How many neighbours along K a lane has before the next lane's begin.
    __device__ int lane_depth() const {
        return for_wgmma ? 2 : LANE_DEPTH;
    }

    __host__ __device__ int tile_words() const {
        return TILE_COLUMNS * STEP_DEPTH * bits / 32;
    }

    __host__ __device__ int64_t words() const {
        return groups * steps * GROUP_TILES * tile_words();
    }
};

cudaError_t multiply_by_wgmma(const SkinnyProduct &product, const CodesLayout &layout,
                              const uint32_t *words, cudaStream_t stream);

} // namespace skinny
