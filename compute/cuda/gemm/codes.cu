// A few fp16 or bf16 rows times shuffled low-bit weights, on any GPU and for any shape.
// Warps load straight into registers and never wait for each other until the end.
#include "compute/cuda/gemm/codes_layout.cuh"
#include "compute/cuda/gemm/codes_widen.cuh"

namespace skinny {
namespace {

constexpr int THREADS = 512, WARPS = THREADS / 32;

struct Weights {
    const uint4 *codes;
    const GroupScales *scales;
    int groups, steps, blocks;
    uint32_t block_spans; // spans that share a scale
    int part_steps;
    int slice_shift; // log2 of the warps that share a group
    int row_blocks;
};

// One warp's work. A span is the `Span` chunks that are summed before a scale is applied.
template <typename T, int Bits, int RowTiles, int Span> struct Warp {
    static constexpr int TILE_VECTORS = Bits / 2, STEP_VECTORS = GROUP_TILES * TILE_VECTORS * 32;
    static constexpr int SPANS = STEP_CHUNKS / Span;

    float sums[GROUP_TILES][RowTiles][4] = {};
    uint4 input[RowTiles][STEP_CHUNKS];

    // Rows past the last repeat it; their sums are never stored.
    __device__ void load_input(const SkinnyProduct &product, int first_row, int step) {
        const int lane = threadIdx.x % 32;
        const int64_t start = int64_t{step} * STEP_DEPTH, depth = start + lane % 4 * LANE_DEPTH;
        const auto load_all = [&](auto load) {
#pragma unroll
            for (int tile = 0; tile < RowTiles; tile++) {
                const int row = min(first_row + tile * TILE_ROWS + lane / 4, int(product.m) - 1);
                const T *values =
                    static_cast<const T *>(product.a) + row * product.a_stride + depth;
#pragma unroll
                for (int chunk = 0; chunk < STEP_CHUNKS; chunk++)
                    input[tile][chunk] = load(values + chunk * CHUNK_DEPTH, chunk * CHUNK_DEPTH);
            }
        };
        if (start + STEP_DEPTH <= product.k)
            load_all([](const T *at, int) { return __ldg(reinterpret_cast<const uint4 *>(at)); });
        else
            load_all(
                [&](const T *at, int ahead) { return load_tail(at, product.k - depth - ahead); });
    }

    __device__ void multiply_span(int tile, int span, const uint32_t *words, float2 scales,
                                  uint32_t zero_points) {
        float unscaled[RowTiles][4] = {};
#pragma unroll
        for (int i = span * Span * 2; i < (span + 1) * Span * 2; i++) {
            uint32_t pairs[4];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const int bit = (i * 4 + j) * Bits;
                const uint32_t zero_point =
                    __byte_perm(zero_points, 0, 0x4440 + tile % 2 * 2 + j % 2);
                pairs[j] = widen<T, Bits>(words[bit / 16], bit % 16, zero_point);
            }
#pragma unroll
            for (int row = 0; row < RowTiles; row++) {
                const uint4 x = input[row][i / 2];
                multiply_halves<T>(unscaled[row], pairs, i % 2 ? x.z : x.x, i % 2 ? x.w : x.y);
            }
        }
#pragma unroll
        for (int i = 0; i < RowTiles * 4; i++)
            sums[tile][i / 4][i % 4] += unscaled[i / 4][i % 4] * (i % 4 < 2 ? scales.x : scales.y);
    }

    __device__ void multiply_step(const uint4 *codes, const GroupScales *const (&blocks)[SPANS]) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int tile = 0; tile < GROUP_TILES; tile++) {
            uint4 vectors[TILE_VECTORS];
#pragma unroll
            for (int i = 0; i < TILE_VECTORS; i++)
                vectors[i] = __ldcs(codes + (tile * TILE_VECTORS + i) * 32 + lane);
#pragma unroll
            for (int span = 0; span < SPANS; span++) {
                const GroupScales *block = blocks[span];
                const float4 scales =
                    __ldg(reinterpret_cast<const float4 *>(block->scales[lane / 4]) + tile / 2);
                const uint2 zero_points =
                    __ldg(reinterpret_cast<const uint2 *>(block->zero_points[lane / 4]));
                multiply_span(tile, span, reinterpret_cast<const uint32_t *>(vectors),
                              tile % 2 ? float2{scales.z, scales.w} : float2{scales.x, scales.y},
                              tile / 2 ? zero_points.y : zero_points.x);
            }
        }
    }
};

template <typename T, int Bits, int RowTiles, int Span>
__global__ void __launch_bounds__(THREADS, 1)
    multiply_kernel(SkinnyProduct product, Weights weights) {
    using Worker = Warp<T, Bits, RowTiles, Span>;
    constexpr int ROWS = RowTiles * TILE_ROWS;
    extern __shared__ uint4 shared[];

    const int slices = 1 << weights.slice_shift, block_groups = WARPS >> weights.slice_shift;
    // The shuffle tells the compiler that all lanes agree, which frees their registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), slice = warp & (slices - 1);
    const int first_row = blockIdx.x % weights.row_blocks * ROWS;
    const int64_t first_group = blockIdx.x / weights.row_blocks * block_groups;
    const int64_t group = first_group + (warp >> weights.slice_shift);
    const int first_step = blockIdx.y * weights.part_steps + slice;
    const int end =
        group < weights.groups ? min(int(blockIdx.y + 1) * weights.part_steps, weights.steps) : 0;

    const auto codes_at = [&](int step) {
        return weights.codes + (group * weights.steps + step) * Worker::STEP_VECTORS;
    };
    const auto scales_at = [&](int step, int span) {
        const int block = (step * Worker::SPANS + span) / weights.block_spans;
        return weights.scales + group * weights.blocks + min(block, weights.blocks - 1);
    };

    Worker worker;
    admit_next_kernel();
    for (int step = first_step; step < end; step += slices) {
        const GroupScales *blocks[Worker::SPANS];
#pragma unroll
        for (int span = 0; span < Worker::SPANS; span++)
            blocks[span] = scales_at(step, span);
        worker.load_input(product, first_row, step);
        worker.multiply_step(codes_at(step), blocks);
    }

    const BlockSums block = {
        reinterpret_cast<float *>(shared), slices,    min(int(product.m) - first_row, ROWS),
        block_groups * GROUP_COLUMNS,      first_row, first_group * GROUP_COLUMNS};
    block.put(slice, (warp >> weights.slice_shift) * GROUP_COLUMNS, worker.sums);
    block.store(product);
}

// Warps share a group unless some would idle, or there are plenty of groups to go round.
int choose_slice_shift(int64_t groups, int steps) {
    const int64_t plenty = int64_t{8} * WARPS * multiprocessors();
    int shift = 0;
    while ((1 << shift) < WARPS && (1 << shift) < steps && (groups << shift) < plenty)
        shift++;
    return shift;
}

template <typename T, int Bits, int RowTiles, int Span>
cudaError_t multiply_tiled(const SkinnyProduct &product, const CodesLayout &layout,
                           const uint32_t *words, cudaStream_t stream) {
    constexpr int ROWS = RowTiles * TILE_ROWS;
    Weights weights = {};
    weights.codes = reinterpret_cast<const uint4 *>(words);
    weights.scales = reinterpret_cast<const GroupScales *>(words + layout.words());
    weights.groups = layout.groups;
    weights.steps = layout.steps;
    weights.blocks = layout.blocks;
    weights.block_spans = layout.block / (Span * CHUNK_DEPTH);
    weights.row_blocks = divide_up(product.m, ROWS);
    const int parts = count_parts(layout.groups * weights.row_blocks, layout.k);
    weights.part_steps = divide_up(layout.steps, parts);
    weights.slice_shift = choose_slice_shift(layout.groups, weights.part_steps);
    const int64_t blocks = divide_up(layout.groups, WARPS >> weights.slice_shift);
    return launch(
        multiply_kernel<T, Bits, RowTiles, Span>, dim3(blocks * weights.row_blocks, parts), THREADS,
        WARPS * ROWS * (GROUP_COLUMNS + SUMS_PADDING) * sizeof(float), stream, product, weights);
}

template <typename T, int Bits>
auto choose_tiles(const SkinnyProduct &product, const CodesLayout &layout) {
    if (layout.block % STEP_DEPTH != 0)
        return product.m <= TILE_ROWS ? multiply_tiled<T, Bits, 1, 1>
                                      : multiply_tiled<T, Bits, 2, 1>;
    return product.m <= TILE_ROWS ? multiply_tiled<T, Bits, 1, STEP_CHUNKS>
                                  : multiply_tiled<T, Bits, 2, STEP_CHUNKS>;
}

template <int Bits> auto choose(const SkinnyProduct &product, const CodesLayout &layout) {
    return product.dtype == DTYPE_FP16 ? choose_tiles<half, Bits>(product, layout)
                                       : choose_tiles<nv_bfloat16, Bits>(product, layout);
}

} // namespace
} // namespace skinny

using namespace skinny;

bool codes_can_multiply(const CodesShape &shape) {
    return CodesLayout(shape).block % CHUNK_DEPTH == 0;
}

cudaError_t codes_multiply(const SkinnyProduct &product, const CodesShape &shape,
                           const void *shuffled, cudaStream_t stream, const char **kernel) {
    const CodesLayout layout(shape);
    *kernel = layout.bits == 8   ? "cuda_codes_8bit"
              : layout.bits == 4 ? "cuda_codes_4bit"
                                 : "cuda_codes_2bit";
    if (!is_valid(product) || !codes_can_multiply(shape) || product.n != shape.n ||
        product.k != shape.k)
        return cudaErrorInvalidValue;
    if (product.m == 0 || product.n == 0)
        return cudaSuccess;
    if (layout.for_wgmma)
        return multiply_by_wgmma(product, layout, static_cast<const uint32_t *>(shuffled), stream);
    const auto multiply = layout.bits == 8   ? choose<8>(product, layout)
                          : layout.bits == 4 ? choose<4>(product, layout)
                                             : choose<2>(product, layout);
    return multiply(product, layout, static_cast<const uint32_t *>(shuffled), stream);
}
