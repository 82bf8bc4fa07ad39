// A few fp16 or bf16 rows times shuffled low-bit weights, on Hopper. A block takes one group of
// columns. One thread keeps a ring of stages filled by TMA, and each of four warpgroups widens one
// step of every stage into registers, which wgmma multiplies with the input in shared memory.
#include <algorithm>

#include "compute/cuda/gemm/codes_layout.cuh"
#include "compute/cuda/gemm/codes_widen.cuh"
#include "compute/cuda/hopper/instructions.cuh"
#include "compute/cuda/hopper/map_encoder.cuh"

namespace skinny {
namespace {

constexpr int SLICES = 4, CONSUMERS = SLICES * GROUP_TILES, THREADS = (CONSUMERS + 1) * 32;
constexpr int LINE_DEPTH = SLICE_BYTES / 2, STEP_LINES = STEP_DEPTH / LINE_DEPTH;
constexpr int RING_BYTES = 208 * 1024;

// With less, the ring never fills, and blocks that take many groups are faster.
constexpr int LEAST_DEPTH = 1024;

struct Plan {
    CUtensorMap input;
    const uint32_t *codes;
    const GroupScales *scales;
    int steps, part_steps, blocks;
    int block_shift; // from a step to its block
    int row_blocks;
};

template <int Bits, int Rows> struct Ring {
    struct alignas(1024) Stage {
        char input[SLICES][STEP_LINES][Rows][SLICE_BYTES];
        uint4 codes[SLICES][GROUP_TILES][Bits / 2][32];
        GroupScales blocks[SLICES];
    };
    static constexpr int STAGES = RING_BYTES / sizeof(Stage);

    Stage stages[STAGES];
    Barrier full[STAGES], empty[STAGES];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ void load_bytes(void *target, const void *source, int bytes, Barrier &barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(target)),
        "l"(source), "r"(bytes), "r"(shared_address(&barrier))
        : "memory");
}

// Starts 16 along K for 64 columns and 2 * Count rows. The sums start from zero unless `keep`.
template <typename T, int Count>
__device__ void start_tiles(uint32_t (&sums)[Count], const uint32_t *pairs, uint64_t input,
                            bool keep) {
    // clang-format off
#define START(rows, type, operands, flag, ...) \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " flag ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" rows "k16.f32." type "." type " " operands \
                 ", keep, 1, 1, 0; }" : __VA_ARGS__ \
                 : "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]), "l"(input), \
                   "r"(int{keep}))
#define FOUR(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define START_AS(type) \
    if constexpr (Count == 4) \
        START("8", type, "{%0,%1,%2,%3}, {%4,%5,%6,%7}, %8", "%9", FOUR(0)); \
    else if constexpr (Count == 8) \
        START("16", type, "{%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12", "%13", \
              FOUR(0), FOUR(4)); \
    else \
        START("32", type, "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, " \
              "{%16,%17,%18,%19}, %20", "%21", FOUR(0), FOUR(4), FOUR(8), FOUR(12))
    // clang-format on
    if constexpr (std::is_same_v<T, half>) {
        START_AS("f16");
    } else {
        START_AS("bf16");
    }
}

template <int Bits, int Rows>
__device__ void produce(const Plan &plan, Ring<Bits, Rows> &ring, int64_t group, int first_row,
                        int first, int end) {
#pragma unroll 1
    for (int step = first, place = 0, parity = 0; step < end; step += SLICES) {
        auto &stage = ring.stages[place];
        constexpr int CODE_BYTES = sizeof stage.codes[0];
        const int steps = min(SLICES, end - step), block = step >> plan.block_shift;
        const int scale_bytes =
            (((step + steps - 1) >> plan.block_shift) - block + 1) * sizeof(GroupScales);
        Barrier &full = ring.full[place];
        ring.empty[place].wait(parity ^ 1); // passes at once on the first lap
        full.arrive_expecting(sizeof stage.input + steps * CODE_BYTES + scale_bytes);
        load_bytes(stage.codes, plan.codes + (group * plan.steps + step) * (CODE_BYTES / 4),
                   steps * CODE_BYTES, full);
        load_bytes(stage.blocks, plan.scales + group * plan.blocks + block, scale_bytes, full);
        load_box(stage.input, plan.input, {0, first_row, step * STEP_LINES}, full);
        if (++place == ring.STAGES) {
            place = 0;
            parity ^= 1;
        }
    }
}

// Hides where a value came from. Otherwise the compiler works it out again in every step, and
// instructions are what this kernel is short of.
__device__ uint32_t remember(uint32_t value) {
    return __shfl_xor_sync(~0u, __shfl_xor_sync(~0u, value, 1), 1);
}

template <typename Value> __device__ const Value &shared_at(uint32_t address) {
    return *static_cast<const Value *>(__cvta_shared_to_generic(address));
}

template <typename T, int Bits, int Rows>
__device__ void start_step(uint32_t (&sums)[Rows / 2], const uint32_t *words, uint32_t zero_points,
                           uint64_t input) {
    uint32_t pairs[32];
#pragma unroll
    for (int i = 0; i < 32; i++)
        pairs[i] = widen<T, Bits>(words[i * Bits / 16], i * Bits % 16,
                                  i % 2 ? zero_points >> 8 : zero_points & 0xff);
    pin(pairs);
    begin_products();
#pragma unroll
    for (int i = 0; i < 8; i++)
        start_tiles<T>(sums, pairs + i * 4,
                       input + (i / 4 * Rows * SLICE_BYTES + i % 4 * STEP_BYTES) / CHUNK_BYTES,
                       i > 0);
    commit_products();
}

// Takes `count` stages. A slice that has no step in the last one need not release it.
template <typename T, int Bits, int Rows>
__device__ void consume(Ring<Bits, Rows> &ring, int slice, int tile, int block_shift, int count,
                        float (&sums)[Rows / TILE_ROWS][4]) {
    const int lane = threadIdx.x % 32;
    const auto &first = ring.stages[0];
    const GroupScales &block = first.blocks[slice >> block_shift];
    const uint32_t codes = remember(shared_address(&first.codes[slice][tile][0][lane]));
    const uint32_t scales = remember(shared_address(&block.scales[lane / 4][tile * 2]));
    const uint32_t zero_points = remember(shared_address(&block.zero_points[lane / 4][tile * 2]));
    uint32_t unscaled[Rows / 2] = {};
    for (int parity = 0; count > 0; count -= ring.STAGES, parity ^= 1) {
        uint64_t input = describe_rows(first.input[slice]);
        Barrier *full = ring.full, *empty = ring.empty;
        const uint32_t end = min(count, ring.STAGES) * sizeof first;
#pragma unroll 2
        for (uint32_t offset = 0; offset < end;
             offset += sizeof first, input += sizeof first / CHUNK_BYTES, full++, empty++) {
            full->wait(parity);
            uint4 vectors[Bits / 2];
#pragma unroll
            for (int i = 0; i < Bits / 2; i++)
                vectors[i] = shared_at<uint4>(codes + offset + i * 32 * sizeof(uint4));
            const float2 scale = shared_at<float2>(scales + offset);
            start_step<T, Bits, Rows>(unscaled, reinterpret_cast<const uint32_t *>(vectors),
                                      shared_at<uint16_t>(zero_points + offset), input);
            wait_for_products<0>();
            pin(unscaled);
            if (lane == 0)
                empty->arrive();
#pragma unroll
            for (int i = 0; i < Rows / 2; i++)
                sums[i / 4][i % 4] +=
                    __uint_as_float(unscaled[i]) * (i % 4 < 2 ? scale.x : scale.y);
        }
    }
}

#endif

template <typename T, int Bits, int Rows>
__global__ void __launch_bounds__(THREADS, 1)
    wgmma_kernel(SkinnyProduct product, const __grid_constant__ Plan plan) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(1024) char ring_memory[];
    auto &ring = *reinterpret_cast<Ring<Bits, Rows> *>(ring_memory);
    if (threadIdx.x < ring.STAGES) {
        asm volatile("prefetch.tensormap [%0];" ::"l"(&plan.input));
        ring.full[threadIdx.x].initialise(1);
        ring.empty[threadIdx.x].initialise(CONSUMERS);
        publish_to_tma();
    }
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const int slice = warp / GROUP_TILES, tile = warp % GROUP_TILES;
    const int64_t group = blockIdx.x / plan.row_blocks;
    const int first_row = blockIdx.x % plan.row_blocks * Rows;
    const int first = blockIdx.y * plan.part_steps, end = min(first + plan.part_steps, plan.steps);
    admit_next_kernel();
    __syncthreads();

    float sums[1][Rows / TILE_ROWS][4] = {};
    if (warp < CONSUMERS)
        consume<T>(ring, slice, tile, plan.block_shift, (end - first - slice + SLICES - 1) / SLICES,
                   sums[0]);
    else if (threadIdx.x % 32 == 0)
        produce(plan, ring, group, first_row, first, end);
    __syncthreads();

    const BlockSums block = {reinterpret_cast<float *>(ring_memory),
                             SLICES,
                             min(int(product.m) - first_row, Rows),
                             GROUP_COLUMNS,
                             first_row,
                             group * GROUP_COLUMNS};
    if (warp < CONSUMERS)
        block.put(slice, tile * TILE_COLUMNS, sums);
    block.store(product);
#else
    __trap(); // only Hopper gets this layout, and it runs the code built for it
#endif
}

// The input as [line][row][value], so that one copy brings all lines of a stage.
bool map_input(CUtensorMap *map, const SkinnyProduct &product, unsigned rows) {
    const cuuint64_t sizes[] = {LINE_DEPTH, cuuint64_t(product.m),
                                cuuint64_t(product.k / LINE_DEPTH)};
    const cuuint64_t strides[] = {product.a_stride * sizeof(half), SLICE_BYTES};
    const cuuint32_t box[] = {LINE_DEPTH, rows, SLICES * STEP_LINES}, ones[] = {1, 1, 1};
    return map_encoder() != nullptr &&
           map_encoder()(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void *>(product.a),
                         sizes, strides, box, ones, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

template <typename T, int Bits, int Rows>
cudaError_t multiply_tiled(const SkinnyProduct &product, const CodesLayout &layout,
                           const uint32_t *words, cudaStream_t stream) {
    Plan plan = {};
    if (!map_input(&plan.input, product, Rows))
        return cudaErrorInvalidValue;
    plan.codes = words;
    plan.scales = reinterpret_cast<const GroupScales *>(words + layout.words());
    plan.steps = layout.steps;
    plan.blocks = layout.blocks;
    while (int64_t{STEP_DEPTH} << plan.block_shift < layout.block)
        plan.block_shift++;
    plan.row_blocks = divide_up(product.m, Rows);
    const int64_t blocks = layout.groups * plan.row_blocks;
    const int parts = count_parts(blocks, layout.k);
    // In whole stages, so that a slice finds its scales at the same place in each.
    plan.part_steps = divide_up(layout.steps, parts * SLICES) * SLICES;
    return launch(wgmma_kernel<T, Bits, Rows>, dim3(blocks, parts), THREADS,
                  sizeof(Ring<Bits, Rows>), stream, product, plan);
}

template <typename T, int Bits> auto choose_rows(int64_t m) {
    return m <= 8    ? multiply_tiled<T, Bits, 8>
           : m <= 16 ? multiply_tiled<T, Bits, 16>
                     : multiply_tiled<T, Bits, 32>;
}

template <typename T> auto choose(int bits, int64_t m) {
    return bits == 8   ? choose_rows<T, 8>(m)
           : bits == 4 ? choose_rows<T, 4>(m)
                       : choose_rows<T, 2>(m);
}

} // namespace

bool CodesLayout::suits_wgmma() const {
    const bool is_by_shift = blocks == 1 || (block >= STEP_DEPTH && (block & (block - 1)) == 0);
    return is_by_shift && k >= LEAST_DEPTH && k % LINE_DEPTH == 0 &&
           device_attribute(cudaDevAttrComputeCapabilityMajor) == 9;
}

cudaError_t multiply_by_wgmma(const SkinnyProduct &product, const CodesLayout &layout,
                              const uint32_t *words, cudaStream_t stream) {
    const auto multiply = product.dtype == DTYPE_FP16 ? choose<half>(layout.bits, product.m)
                                                      : choose<nv_bfloat16>(layout.bits, product.m);
    return multiply(product, layout, words, stream);
}

} // namespace skinny
