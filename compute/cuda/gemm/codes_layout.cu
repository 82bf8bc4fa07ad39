// Brings low-bit weights into their shuffled form, and back out of it as floats.
#include "compute/cuda/gemm/codes_layout.cuh"

namespace skinny {
namespace {

constexpr int THREADS = 256;

__device__ int64_t thread_number() {
    return int64_t{blockIdx.x} * THREADS + threadIdx.x;
}

__device__ int sign_offset(const CodesLayout &layout) {
    return layout.is_signed ? 1 << (layout.bits - 1) : 0;
}

__device__ uint32_t source_code(const CodesLayout &layout, const CodesSource &source,
                                int64_t column, int64_t depth) {
    if (column >= layout.n || depth >= layout.k)
        return 0;
    const int64_t bit = (column * source.column_stride + depth * source.k_stride) * layout.bits;
    const uint32_t byte = static_cast<const uint8_t *>(source.codes)[bit / 8];
    return ((byte >> bit % 8) & ((1 << layout.bits) - 1)) ^ sign_offset(layout);
}

// A thread makes one word.
__global__ void shuffle_codes(CodesLayout layout, CodesSource source, uint32_t *words) {
    const int64_t index = thread_number();
    if (index >= layout.words())
        return;
    const int64_t tile = index / layout.tile_words(), step = tile / GROUP_TILES;
    const int within = index % layout.tile_words();
    const int lane = within / 4 % 32, word = within / 128 * 4 + within % 4;
    const int64_t first_column =
        step / layout.steps * GROUP_COLUMNS + tile % GROUP_TILES * TILE_COLUMNS + lane / 4;
    const int run = layout.lane_depth();
    const int64_t first_depth = step % layout.steps * STEP_DEPTH + lane % 4 * run;
    const int word_pairs = 16 / layout.bits;
    uint32_t packed = 0;
    for (int field = 0; field < word_pairs; field++) {
        const int pair = word * word_pairs + field;
        const int64_t column = first_column + pair % 2 * 8;
        const int own = pair / 2 * 2; // of the lane's codes in this column
        const int64_t depth = first_depth + own / run * 4 * run + own % run;
        const uint32_t both = source_code(layout, source, column, depth) |
                              source_code(layout, source, column, depth + 1) << 16;
        packed |= both << field * layout.bits;
    }
    words[index] = packed;
}

__device__ float parameter_at(const CodesParameter &parameter, int64_t column, int64_t block,
                              float absent) {
    return parameter.values == nullptr
               ? absent
               : parameter
                     .values[column * parameter.column_stride + block * parameter.block_stride];
}

__global__ void shuffle_scales(CodesLayout layout, CodesSource source, GroupScales *all) {
    const int64_t index = thread_number() / GROUP_COLUMNS;
    if (index >= layout.groups * layout.blocks)
        return;
    const int within = threadIdx.x % GROUP_COLUMNS;
    const int64_t column = min(index / layout.blocks * GROUP_COLUMNS + within, layout.n - 1);
    const int64_t block = index % layout.blocks;
    all[index].scales[within % 8][within / 8] = parameter_at(source.scales, column, block, 1);
    all[index].zero_points[within % 8][within / 8] =
        static_cast<int>(parameter_at(source.zero_points, column, block, 0)) + sign_offset(layout);
}

__device__ float weight_at(const CodesLayout &layout, const uint32_t *words, int64_t column,
                           int64_t depth) {
    const int64_t group = column / GROUP_COLUMNS;
    const int within = column % GROUP_COLUMNS, along = depth % STEP_DEPTH;
    const int64_t tile =
        (group * layout.steps + depth / STEP_DEPTH) * GROUP_TILES + within / TILE_COLUMNS;
    const int run = layout.lane_depth(), runs = along / run;
    const int lane = within % 8 * 4 + runs % 4;
    const int pair = runs / 4 * run + along % run / 2 * 2 + within / 8 % 2;
    const int word = pair * layout.bits / 16, shift = pair * layout.bits % 16 + along % 2 * 16;
    const uint32_t packed =
        words[tile * layout.tile_words() + (word / 4 * 32 + lane) * 4 + word % 4];
    const int code = (packed >> shift) & ((1 << layout.bits) - 1);
    const GroupScales &block = reinterpret_cast<const GroupScales *>(
        words + layout.words())[group * layout.blocks + depth / layout.block];
    return (code - block.zero_points[within % 8][within / 8]) *
           block.scales[within % 8][within / 8];
}

// A warp writes one column.
__global__ void expand(CodesLayout layout, const uint32_t *words, int64_t first, int64_t count,
                       DType dtype, void *out, int64_t stride) {
    const int64_t line = thread_number() / 32;
    if (line >= count)
        return;
#pragma unroll 4
    for (int64_t depth = threadIdx.x % 32; depth < stride; depth += 32)
        store_as(dtype, out, line * stride + depth,
                 depth < layout.k ? weight_at(layout, words, first + line, depth) : 0);
}

} // namespace
} // namespace skinny

using namespace skinny;

size_t codes_bytes(const CodesShape &shape) {
    const CodesLayout layout(shape);
    return layout.words() * sizeof(uint32_t) + layout.groups * layout.blocks * sizeof(GroupScales);
}

cudaError_t codes_shuffle(const CodesShape &shape, const CodesSource &source, void *shuffled,
                          cudaStream_t stream) {
    const CodesLayout layout(shape);
    if (layout.words() == 0)
        return cudaSuccess;
    uint32_t *words = static_cast<uint32_t *>(shuffled);
    shuffle_codes<<<divide_up(layout.words(), THREADS), THREADS, 0, stream>>>(layout, source,
                                                                              words);
    const int64_t scales = layout.groups * layout.blocks * GROUP_COLUMNS;
    shuffle_scales<<<divide_up(scales, THREADS), THREADS, 0, stream>>>(
        layout, source, reinterpret_cast<GroupScales *>(words + layout.words()));
    return cudaGetLastError();
}

cudaError_t codes_expand(const CodesShape &shape, const void *shuffled, int64_t first,
                         int64_t count, DType out_dtype, void *out, int64_t out_stride,
                         cudaStream_t stream) {
    if (count == 0)
        return cudaSuccess;
    expand<<<divide_up(count * 32, THREADS), THREADS, 0, stream>>>(
        CodesLayout(shape), static_cast<const uint32_t *>(shuffled), first, count, out_dtype, out,
        out_stride);
    return cudaGetLastError();
}
