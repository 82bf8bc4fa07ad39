// A few fp16 or bf16 rows times weights of the same dtype, streamed through shared memory.
#include "compute/cuda/gemm/skinny_sums.cuh"

#include <algorithm>

namespace skinny {
namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32;
constexpr int STAGES = 4;
constexpr int STAGE_WEIGHTS = 8192;
constexpr int WARP_TILES = 2, WARP_COLUMNS = WARP_TILES * TILE_COLUMNS;

// A stage holds `Columns` lines of weights and then `Rows` lines of the input, in 16-byte vectors.
template <int Columns, int Rows> struct Stage {
    static constexpr int DEPTH = STAGE_WEIGHTS / Columns;
    static constexpr int LINE = DEPTH / LANE_DEPTH;
    static constexpr int GROUPS = Columns / WARP_COLUMNS, SLICES = WARPS / GROUPS;

    uint4 vectors[(Columns + Rows) * LINE];

    // Lanes that are served together read 64 bytes of two lines, which must differ in their banks.
    __device__ uint4 &at(int line, int vector) {
        return vectors[line * LINE + (vector ^ (line % 2 * 4))];
    }

    // Starts to copy the first `present` of `Lines` lines, with zeros from `k` on.
    template <int Lines, typename T>
    __device__ void fetch(int first_line, const T *source, int64_t stride, int present,
                          int64_t start, int64_t k) {
        const int vector = threadIdx.x % LINE;
        const int64_t offset = start + vector * LANE_DEPTH;
        const int bytes = sizeof(T) * max(int64_t{0}, min(k - offset, int64_t{LANE_DEPTH}));
        source += bytes == 0 ? 0 : offset;
#pragma unroll
        for (int pass = 0; pass < Lines; pass += THREADS / LINE) {
            const int line = pass + threadIdx.x / LINE;
            const uint32_t target = __cvta_generic_to_shared(&at(first_line + line, vector));
            if (line < present)
                asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
                             "l"(source + line * stride), "r"(bytes)
                             : "memory");
        }
    }

    // Lines that were never fetched only reach sums that are never stored.
    template <typename T>
    __device__ void multiply(float (&sums)[WARP_TILES][Rows / TILE_ROWS][4], int column,
                             int slice) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int chunk = 0; chunk < DEPTH / CHUNK_DEPTH; chunk += SLICES) {
            const int vector = (chunk + slice) * 4 + lane % 4;
#pragma unroll
            for (int tile = 0; tile < WARP_TILES; tile++) {
                const uint4 near = at(column + tile * TILE_COLUMNS + lane / 4, vector);
                const uint4 far = at(column + tile * TILE_COLUMNS + lane / 4 + 8, vector);
#pragma unroll
                for (int row = 0; row < Rows / TILE_ROWS; row++) {
                    const uint4 x = at(Columns + row * TILE_ROWS + lane / 4, vector);
                    multiply_tile<T>(sums[tile][row], {near.x, far.x, near.y, far.y}, x.x, x.y);
                    multiply_tile<T>(sums[tile][row], {near.z, far.z, near.w, far.w}, x.z, x.w);
                }
            }
        }
    }
};

template <typename T, int Columns, int Rows>
__global__ void __launch_bounds__(THREADS)
    multiply_kernel(SkinnyProduct product, const T *b, int64_t b_stride, int part_steps) {
    using Buffer = Stage<Columns, Rows>;
    extern __shared__ uint4 shared[];
    Buffer *stages = reinterpret_cast<Buffer *>(shared);

    const int64_t first_column = int64_t{blockIdx.x} * Columns;
    const int columns = min(product.n - first_column, int64_t{Columns}), rows = product.m;
    const int64_t first_step = int64_t{blockIdx.y} * part_steps;
    const int steps = min(divide_up(product.k, Buffer::DEPTH) - first_step, int64_t{part_steps});
    const auto fetch = [&](int step) {
        if (step < steps) {
            Buffer &stage = stages[step % STAGES];
            const int64_t start = (first_step + step) * Buffer::DEPTH;
            stage.template fetch<Columns>(0, b + first_column * b_stride, b_stride, columns, start,
                                          product.k);
            stage.template fetch<Rows>(Columns, static_cast<const T *>(product.a), product.a_stride,
                                       rows, start, product.k);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    for (int step = 0; step < STAGES - 1; step++)
        fetch(step);
    admit_next_kernel();
    const int warp = threadIdx.x / 32;
    const int column = warp % Buffer::GROUPS * WARP_COLUMNS, slice = warp / Buffer::GROUPS;
    float sums[WARP_TILES][Rows / TILE_ROWS][4] = {};
    for (int step = 0; step < steps; step++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(step + STAGES - 1);
        stages[step % STAGES].template multiply<T>(sums, column, slice);
    }
    __syncthreads();

    static_assert(Buffer::SLICES * Rows * (Columns + SUMS_PADDING) * sizeof(float) <=
                  STAGES * sizeof(Buffer));
    const BlockSums block = {
        reinterpret_cast<float *>(shared), Buffer::SLICES, rows, Columns, 0, first_column};
    block.put(slice, column, sums);
    block.store(product);
}

template <typename T, int Columns, int Rows>
cudaError_t multiply_tiled(const SkinnyProduct &product, const T *b, int64_t b_stride,
                           cudaStream_t stream) {
    using Buffer = Stage<Columns, Rows>;
    const int64_t blocks = divide_up(product.n, Columns);
    const int parts = count_parts(blocks, product.k);
    const int part_steps = divide_up(divide_up(product.k, Buffer::DEPTH), parts);
    return launch(multiply_kernel<T, Columns, Rows>, dim3(blocks, parts), THREADS,
                  STAGES * sizeof(Buffer), stream, product, b, b_stride, part_steps);
}

// Every block reads all of the input, so more rows call for wider blocks.
template <typename T>
cudaError_t multiply(const SkinnyProduct &product, const void *weights, int64_t b_stride,
                     cudaStream_t stream) {
    const T *b = static_cast<const T *>(weights);
    if (product.m <= 8)
        return multiply_tiled<T, 64, 8>(product, b, b_stride, stream);
    if (product.m <= 16)
        return multiply_tiled<T, 64, 16>(product, b, b_stride, stream);
    if (product.m <= 32)
        return multiply_tiled<T, 64, 32>(product, b, b_stride, stream);
    return multiply_tiled<T, 128, 64>(product, b, b_stride, stream);
}

} // namespace
} // namespace skinny

cudaError_t skinny_multiply(const SkinnyProduct &product, const void *b, int64_t b_stride,
                            cudaStream_t stream, const char **kernel) {
    using namespace skinny;
    const bool fp16 = product.dtype == DTYPE_FP16;
    *kernel = fp16 ? "cuda_skinny_fp16" : "cuda_skinny_bf16";
    if (!is_valid(product) || b_stride % LANE_DEPTH != 0 ||
        reinterpret_cast<uintptr_t>(b) % sizeof(uint4) != 0)
        return cudaErrorInvalidValue;
    if (product.m == 0 || product.n == 0)
        return cudaSuccess;
    return fp16 ? multiply<half>(product, b, b_stride, stream)
                : multiply<nv_bfloat16>(product, b, b_stride, stream);
}
