// The quick kernels of compute/gpu/rows.h. A thread keeps one run of a row in its registers.
#include "compute/cuda/checks.cuh"
#include "compute/cuda/norms.cuh"
#include "compute/cuda/terms.cuh"

namespace {

// A thread beyond the ends repeats the last row or run, and stores nothing.
template <int ROWS> struct Strip : Patch<ROWS> {
    unsigned first_row;
    bool exists;

    __device__ Strip(const GpuRowMap &map, unsigned first_row, unsigned column)
        : first_row(first_row), exists(column < map.columns) {
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            this->rows[i] = min(first_row + i, map.rows - 1);
        this->column = min(column, map.columns - ROW_RUN);
    }

    __device__ __forceinline__ void finish(const GpuRowMap &map) {
        this->apply(map.terms);
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            if (exists && first_row + i < map.rows)
                this->write(i, map.out, map.out_dtype, (first_row + i) * map.out_stride);
    }
};

__global__ void __launch_bounds__(THREADS) move_rows(const __grid_constant__ GpuRowMap map) {
    await_earlier_kernels();
    unsigned runs = map.columns / ROW_RUN, index = blockIdx.x * THREADS + threadIdx.x;
    unsigned row = index / runs;
    if (row >= map.rows)
        return;
    Strip<1> strip(map, row, index % runs * ROW_RUN);
    size_t place = 0;
    if (const void *indices = map.indices.data) {
        size_t at = row_start(map.indices, map.first_source_row + row);
        int64_t given = map.indices.dtype == DTYPE_INT64 ? ((const int64_t *)indices)[at]
                                                         : ((const int32_t *)indices)[at];
        if (!resolve_index(given, true, row, map.index_limit, map.check, &place))
            return;
    }
    strip.read(strip.values, map.source, map.first_source_row, place * map.index_stride);
    strip.finish(map);
}

// Two rows keep more loads in flight.
constexpr int NORM_ROWS = 2;
using NormStrip = Strip<NORM_ROWS>;

// Combines what `measure` makes of each value, over each row. Every thread gets the results. Each
// call in a kernel needs `parts` of its own.
template <bool LARGEST, typename Measure>
__device__ __forceinline__ void across_rows(const NormStrip &strip, float (&results)[NORM_ROWS],
                                            float (*parts)[WARP], Measure measure) {
    auto combine = [](float a, float b) { return LARGEST ? fmaxf(a, b) : a + b; };
    const float nothing = LARGEST ? -INFINITY : 0;
#pragma unroll
    for (int i = 0; i < NORM_ROWS; i++) {
        float result = nothing;
#pragma unroll
        for (int j = 0; j < ROW_RUN; j++)
            result = combine(result, measure(strip.values[i * ROW_RUN + j]));
        result = strip.exists ? result : nothing;
#pragma unroll
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            result = combine(result, __shfl_xor_sync(ALL_LANES, result, distance));
        if (threadIdx.x % WARP == 0)
            parts[i][threadIdx.x / WARP] = result;
        results[i] = nothing;
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++)
#pragma unroll
        for (int i = 0; i < NORM_ROWS; i++)
            results[i] = combine(results[i], parts[i][warp]);
}

// Weights and biases have long left the cache, and do not depend on the kernel before.
__device__ void prefetch_first_rows(const GpuRowMap &map) {
#pragma unroll 1
    for (int i = 0; i < map.terms.count; i++) {
        const GpuMatrix &other = map.terms.at[i].other;
        size_t column = threadIdx.x * ROW_RUN;
        if (other.data && !other.is_column && column < map.columns)
            prefetch_to_l2((char *)other.data + column * (other.dtype == DTYPE_FP32 ? 4 : 2));
    }
}

__global__ void __launch_bounds__(MAX_NORMALISED_COLUMNS / ROW_RUN)
    normalise_rows(const __grid_constant__ GpuRowMap map) {
    __shared__ float parts[2][NORM_ROWS][WARP];
    if (blockIdx.x == 0)
        prefetch_first_rows(map);
    await_earlier_kernels();
    NormStrip strip(map, blockIdx.x * NORM_ROWS, threadIdx.x * ROW_RUN);
    strip.read(strip.values, map.source, map.first_source_row);
    float found[NORM_ROWS], share = __fdividef(1, map.columns);
    auto itself = [](float x) { return x; };
    auto each = [&](auto change) {
        strip.for_each([&](int i) { change(strip.values[i], found[i / ROW_RUN]); });
    };
    if (map.op == OP_SOFTMAX) {
        across_rows<true>(strip, found, parts[0], itself);
        each([](float &x, float largest) { x = quick_exp2((x - largest) * LOG2_E); });
        across_rows<false>(strip, found, parts[1], itself);
        each([](float &x, float sum) { x = __fdividef(x, sum); });
    } else {
        if (map.op == OP_LAYER_NORM) {
            across_rows<false>(strip, found, parts[0], itself);
#pragma unroll
            for (float &sum : found)
                sum /= map.columns;
            each([](float &x, float mean) { x -= mean; });
        }
        across_rows<false>(strip, found, parts[1], [](float x) { return x * x; });
#pragma unroll
        for (float &squares : found)
            squares = rsqrtf(map.op != OP_L2_NORMALIZE ? squares * share + map.epsilon
                             : squares == 0            ? 1
                                                       : squares);
        each([](float &x, float factor) { x *= factor; });
    }
    strip.finish(map);
}

} // namespace

void gpu_move_rows(const GpuRowMap *map) {
    unsigned blocks = ceil_div((size_t)map->rows * (map->columns / ROW_RUN), THREADS);
    launch_shaped(move_rows, {blocks, THREADS}, *map);
}

void gpu_normalise_rows(const GpuRowMap *map) {
    if (queue_short_norm(*map))
        return;
    unsigned blocks = ceil_div(map->rows, NORM_ROWS);
    launch_shaped(normalise_rows, {blocks, (unsigned)round_up(map->columns / ROW_RUN, WARP)}, *map);
}
