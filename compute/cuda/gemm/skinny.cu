// A few fp16 or bf16 rows times weights of the same dtype, streamed through shared memory.
#include "compute/cuda/gemm/skinny_sums.cuh"

#include <algorithm>

namespace skinny {
namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32;
constexpr int SHALLOW = 4, DEEP = 6; // stages
constexpr int STAGE_WEIGHTS = 8192;
constexpr int WARP_TILES = 2, WARP_COLUMNS = WARP_TILES * TILE_COLUMNS;

__device__ void load_matrices(uint32_t (&words)[4], uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
}

// A stage holds `Columns` lines of weights and then `Rows` lines of the input, in 16-byte vectors.
template <int Columns, int Rows> struct Stage {
    static constexpr int DEPTH = STAGE_WEIGHTS / Columns;
    static constexpr int LINE = DEPTH / LANE_DEPTH;
    static constexpr int GROUPS = Columns / WARP_COLUMNS, SLICES = WARPS / GROUPS;

    uint4 vectors[(Columns + Rows) * LINE];

    // Eight lines are read together, so each keeps the same vector in other banks.
    __device__ uint32_t address(int line, int vector) const {
        return __cvta_generic_to_shared(vectors) +
               (line * LINE + (vector ^ line % 8)) * sizeof(uint4);
    }

    // Lines that were never fetched only reach sums that are never stored.
    template <typename T>
    __device__ void multiply(float (&sums)[WARP_TILES][Rows / TILE_ROWS][4], int column,
                             int slice) {
        constexpr int LINE_BYTES = LINE * sizeof(uint4);
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int chunk = 0; chunk < DEPTH / CHUNK_DEPTH; chunk += SLICES) {
            const int vector = (chunk + slice) * 4;
            uint32_t x[Rows / TILE_ROWS][4], weights[2][WARP_TILES][4];
#pragma unroll
            for (int i = 0; i < 2 * WARP_TILES; i++)
                load_matrices(weights[i % 2][i / 2],
                              address(column + lane % 16, vector + i % 2 * 2 + lane / 16) +
                                  i / 2 * TILE_COLUMNS * LINE_BYTES);
#pragma unroll
            for (int row = 0; row < Rows / TILE_ROWS; row++)
                load_matrices(x[row], address(Columns + lane % 8, vector + lane / 8) +
                                          row * TILE_ROWS * LINE_BYTES);
#pragma unroll
            for (int i = 0; i < 2 * WARP_TILES; i++) {
                const int tile = i % WARP_TILES, side = i / WARP_TILES;
#pragma unroll
                for (int row = 0; row < Rows / TILE_ROWS; row++)
                    multiply_halves<T>(sums[tile][row], weights[side][tile], x[row][2 * side],
                                       x[row][2 * side + 1]);
            }
        }
    }
};

// A thread's share of copying `Lines` lines, each `Line` vectors long, to one stage after another.
template <typename T, int Lines, int Line> struct Copier {
    static constexpr int PASS_LINES = THREADS / Line, PASSES = divide_up(Lines, PASS_LINES);

    const T *sources[PASSES];
    int lines_left;

    __device__ Copier(const T *first, int64_t stride, int lines)
        : lines_left(lines - threadIdx.x / Line) {
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++)
            sources[pass] = first + (pass * PASS_LINES + threadIdx.x / Line) * stride;
    }

    __device__ void start(uint32_t target) {
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            asm volatile("{ .reg .pred p; setp.gt.s32 p, %2, %3;"
                         "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(
                             target + pass * THREADS * 16),
                         "l"(sources[pass]), "r"(lines_left), "r"(pass * PASS_LINES)
                         : "memory");
            sources[pass] += Line * LANE_DEPTH;
        }
    }

    // In place of the last start(), where rows end after `present` values of the vector.
    __device__ void copy_tail(uint32_t target, int present) const {
        uint4 *vectors = static_cast<uint4 *>(__cvta_shared_to_generic(target));
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++)
            if (pass * PASS_LINES < lines_left)
                vectors[pass * THREADS] = load_tail(sources[pass], present);
    }
};

template <typename T, int Columns, int Rows, int Stages>
__global__ void __launch_bounds__(THREADS)
    multiply_kernel(SkinnyProduct product, const T *b, int64_t b_stride, int part_steps) {
    using Buffer = Stage<Columns, Rows>;
    extern __shared__ uint4 shared[];
    Buffer *stages = reinterpret_cast<Buffer *>(shared);

    const int64_t first_column = int64_t{blockIdx.x} * Columns;
    const int columns = min(product.n - first_column, int64_t{Columns}), rows = product.m;
    const int64_t first_step = int64_t{blockIdx.y} * part_steps;
    const int steps = min(divide_up(product.k, Buffer::DEPTH) - first_step, int64_t{part_steps});
    const int line = threadIdx.x / Buffer::LINE, vector = threadIdx.x % Buffer::LINE;
    const int64_t depth = first_step * Buffer::DEPTH + vector * LANE_DEPTH;
    // Only the last step can be short.
    const int last_values =
        min(product.k - depth - int64_t{steps - 1} * Buffer::DEPTH, int64_t{LANE_DEPTH});
    const int whole_steps = last_values == LANE_DEPTH ? steps : steps - 1;
    Copier<T, Columns, Buffer::LINE> weights(b + first_column * b_stride + depth, b_stride,
                                             columns);
    Copier<T, Rows, Buffer::LINE> input(static_cast<const T *>(product.a) + depth, product.a_stride,
                                        rows);
    const auto fetch = [&](int step, int place) {
        const uint32_t target = stages->address(line, vector) + place * sizeof(Buffer);
        const uint32_t input_target = target + STAGE_WEIGHTS * sizeof(T);
        if (step < whole_steps) {
            weights.start(target);
            input.start(input_target);
        } else if (step < steps) {
            weights.copy_tail(target, last_values);
            input.copy_tail(input_target, last_values);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

#pragma unroll 1
    for (int step = 0; step < Stages - 1; step++)
        fetch(step, step);
    admit_next_kernel();
    const int warp = threadIdx.x / 32;
    const int column = warp % Buffer::GROUPS * WARP_COLUMNS, slice = warp / Buffer::GROUPS;
    float sums[WARP_TILES][Rows / TILE_ROWS][4] = {};
#pragma unroll 1
    for (int step = 0, place = 0, spent = Stages - 1; step < steps; step++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(Stages - 2) : "memory");
        __syncthreads();
        fetch(step + Stages - 1, spent);
        stages[place].template multiply<T>(sums, column, slice);
        spent = place;
        place = place == Stages - 1 ? 0 : place + 1;
    }
    __syncthreads();

    static_assert(Buffer::SLICES * Rows * (Columns + SUMS_PADDING) * sizeof(float) <=
                  Stages * sizeof(Buffer));
    const BlockSums block = {
        reinterpret_cast<float *>(shared), Buffer::SLICES, rows, Columns, 0, first_column};
    block.put(slice, column, sums);
    block.store(product);
}

template <typename T, int Columns, int Rows, int Stages>
cudaError_t multiply_tiled(const SkinnyProduct &product, const T *b, int64_t b_stride,
                           cudaStream_t stream) {
    using Buffer = Stage<Columns, Rows>;
    const int64_t blocks = divide_up(product.n, Columns);
    const int parts = count_parts(blocks, product.k);
    const int part_steps = divide_up(divide_up(product.k, Buffer::DEPTH), parts);
    return launch(multiply_kernel<T, Columns, Rows, Stages>, dim3(blocks, parts), THREADS,
                  Stages * sizeof(Buffer), stream, product, b, b_stride, part_steps);
}

// A block that has a multiprocessor to itself needs more stages to keep memory busy. Where there
// are many blocks they cover for each other, and wider ones read the input less often.
template <typename T>
cudaError_t multiply(const SkinnyProduct &product, const void *b, int64_t b_stride,
                     cudaStream_t stream) {
    const bool deep = divide_up(product.n, 64) <= multiprocessors() &&
                      device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) >=
                          int{DEEP * sizeof(Stage<64, 64>)};
    const auto chosen =
        product.m <= 16
            ? (deep ? multiply_tiled<T, 64, 16, DEEP> : multiply_tiled<T, 64, 16, SHALLOW>)
        : product.m <= 32
            ? (deep ? multiply_tiled<T, 64, 32, DEEP> : multiply_tiled<T, 128, 32, SHALLOW>)
            : (deep ? multiply_tiled<T, 64, 64, DEEP> : multiply_tiled<T, 128, 64, SHALLOW>);
    return chosen(product, static_cast<const T *>(b), b_stride, stream);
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
