// Plans a dense product for the Hopper kernel: its tiles, its clusters and its maps for TMA.
#include <algorithm>

#include "compute/cuda/hopper/kernel.cuh"
#include "compute/cuda/hopper/map_encoder.cuh"
#include "compute/cuda/hopper/split.cuh"

namespace {

struct Tiling {
    int columns, cluster;
    bool in_turns = false;
};

// TMA only moves bits, except that it rounds fp32 to tf32, which wgmma would truncate.
CUtensorMapDataType map_type(int bytes, bool to_tf32) {
    if (bytes == 4)
        return to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

bool map_tensor(CUtensorMap *map, const DenseOperand &tensor, uint64_t batch, uint64_t rows,
                uint64_t columns, unsigned box_rows, bool to_tf32) {
    unsigned bytes = dtype_bits(tensor.dtype) / 8;
    cuuint64_t sizes[] = {columns, rows, tensor.batch_stride ? batch : 1};
    cuuint64_t strides[] = {(uint64_t)tensor.row_stride * bytes,
                            (uint64_t)tensor.batch_stride * bytes};
    cuuint32_t box[] = {SLICE_BYTES / bytes, box_rows, 1}, steps[] = {1, 1, 1};
    return map_encoder()(map, map_type(bytes, to_tf32), 3, (void *)tensor.data, sizes, strides, box,
                         steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                         CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

int count_slices(const DenseProduct &product) {
    return divide_up(dtype_bytes(product.a.dtype, product.k), SLICE_BYTES);
}

bool has_aligned_results(const DenseProduct &product) {
    return ((uintptr_t)product.out | dtype_bytes(product.out_dtype, product.n)) % CHUNK_BYTES == 0;
}

bool make_plan(HopperPlan *plan, const DenseProduct &product, Tiling tiling) {
    int columns = tiling.columns;
    int64_t batch = product.batch, m = product.m, n = product.n, k = product.k;
    plan->product = product;
    plan->cluster = tiling.cluster;
    plan->slices = count_slices(product);
    plan->out_is_mapped = has_aligned_results(product);
    DenseOperand out = {product.out, product.out_dtype, n, m * n};
    DenseOperand other = {product.finish.other, product.out_dtype,
                          (int64_t)product.finish.other_stride, 0};
    return (!other.data || map_tensor(&plan->other, other, 1, m, n, TILE_ROWS, false)) &&
           cut_into_tiles(product, TILE_ROWS * plan->cluster, columns, &plan->grid) &&
           map_tensor(&plan->a, product.a, batch, m, k, TILE_ROWS, true) &&
           map_tensor(&plan->b, product.b, batch, n, k, columns / plan->cluster, true) &&
           (!plan->out_is_mapped || map_tensor(&plan->out, out, batch, m, n, WARP_ROWS, false));
}

template <Operands OPERANDS, int COLUMNS, bool IN_TURNS = false>
cudaError_t launch_tiles(const DenseProduct &product, int cluster, cudaStream_t stream) {
    constexpr int BYTES = sizeof(HopperShared<COLUMNS>);
    HopperPlan plan = {};
    if (!make_plan(&plan, product, {COLUMNS, cluster}))
        return cudaErrorInvalidValue;
    cudaError_t status = prepare_kernel<hopper_kernel<OPERANDS, COLUMNS, IN_TURNS>>(BYTES);
    unsigned clusters = std::min<unsigned>(plan.grid.count, card().multiprocessors / cluster);
    return status ? status
                  : launch_early(hopper_kernel<OPERANDS, COLUMNS, IN_TURNS>,
                                 {clusters * cluster, HOPPER_THREADS, BYTES, cluster > 1 ? 2U : 0U},
                                 stream, plan);
}

template <Operands OPERANDS>
cudaError_t launch_split(const DenseProduct &product, unsigned parts, cudaStream_t stream) {
    HopperPlan plan = {};
    plan.product = product;
    plan.cluster = parts;
    plan.slices = count_slices(product);
    if (!map_tensor(&plan.a, product.a, 1, product.m, product.k, TILE_ROWS, false) ||
        !map_tensor(&plan.b, product.b, 1, product.n, product.k, SPLIT_COLUMNS, false))
        return cudaErrorInvalidValue;
    dim3 blocks(parts, divide_up(product.n, SPLIT_COLUMNS), divide_up(product.m, TILE_ROWS));
    cudaError_t status = prepare_kernel<split_kernel<OPERANDS>>(sizeof(SplitShared));
    return status ? status
                  : launch_early(split_kernel<OPERANDS>,
                                 {blocks, SPLIT_THREADS, sizeof(SplitShared), parts}, stream, plan);
}

// 1 where K is better left whole. Large clusters cannot use every multiprocessor.
unsigned count_parts(const DenseProduct &product) {
    constexpr int LEAST_SAVED_SLICES = 9;
    int64_t tiles = count_tiles(product, TILE_ROWS, SPLIT_COLUMNS), slices = count_slices(product);
    unsigned parts = CONSUMER_WARPS;
    while (parts > 1 && tiles * parts > card().multiprocessors * 7 / 8)
        parts /= 2;
    bool repays = slices - slices / parts >= LEAST_SAVED_SLICES;
    return repays && product.batch == 1 && product.n % ROW_RUN == 0 ? parts : 1;
}

// About how many cycles the product takes. A slice waits for the Tensor Cores, or for shared memory
// if its tile is narrow. Pairs start later, but draw less on the L2 cache.
double count_cycles(const DenseProduct &product, Tiling tiling) {
    constexpr double PAIRING_CYCLES = 1500, PAIRED_SHARE = 0.98;
    constexpr double TILE_CYCLES = 300, COLUMN_STORE_CYCLES = 12;
    int64_t tiles =
        count_tiles(product, TILE_ROWS * tiling.cluster, tiling.columns) * tiling.cluster;
    double slices = count_slices(product);
    double waves = divide_up(tiles, card().multiprocessors);
    double slice_cycles = std::max(4 * tiling.columns + 32, 2 * tiling.columns + 256);
    // In turns, the last tile is stored by half the warps, and the others are mostly hidden.
    double stores = tiling.in_turns ? 2 + waves / 4 : waves;
    double cycles = waves * slices * slice_cycles +
                    stores * (TILE_CYCLES + tiling.columns * COLUMN_STORE_CYCLES);
    return tiling.cluster == 2 ? cycles * PAIRED_SHARE + PAIRING_CYCLES : cycles;
}

// Only 16-bit products have tiles of every width.
template <Operands OPERANDS> cudaError_t launch(const DenseProduct &product, cudaStream_t stream) {
    constexpr bool IS_HALF = operand_bytes(OPERANDS) == 2;
    Tiling best = {256, 2};
    auto consider = [&](int columns, bool in_turns) {
        for (Tiling tiling : {Tiling{columns, 2, in_turns}, Tiling{columns, 1, in_turns}})
            best = count_cycles(product, tiling) < count_cycles(product, best) ? tiling : best;
    };
    for (int columns = 256; columns > 0; columns -= IS_HALF ? 64 : 192)
        consider(columns, false);
    if constexpr (IS_HALF) {
        if (unsigned parts = count_parts(product); parts > 1)
            return launch_split<OPERANDS>(product, parts, stream);
        // The finish's other operand would hold up the ring for the group whose turn it is.
        if (!product.finish.other && product.out_dtype == product.a.dtype &&
            has_aligned_results(product))
            consider(128, true);
        if (best.in_turns)
            return launch_tiles<OPERANDS, 128, true>(product, best.cluster, stream);
        if (best.columns == 128)
            return launch_tiles<OPERANDS, 128>(product, best.cluster, stream);
        if (best.columns == 192)
            return launch_tiles<OPERANDS, 192>(product, best.cluster, stream);
    }
    return best.columns == 64 ? launch_tiles<OPERANDS, 64>(product, best.cluster, stream)
                              : launch_tiles<OPERANDS, 256>(product, best.cluster, stream);
}

} // namespace

bool wgmma_takes(const DenseProduct &product, Operands operands) {
    // TMA's coordinates are int32, and tiles overhang the edges.
    bool fits = std::max({product.batch, product.m, product.n, product.k}) < INT32_MAX / 2;
    return operands != Operands::FP64 && fits && map_encoder();
}

cudaError_t dense_by_wgmma(const DenseProduct &product, Operands operands, cudaStream_t stream) {
    switch (operands) {
    case Operands::FP16: return launch<Operands::FP16>(product, stream);
    case Operands::BF16: return launch<Operands::BF16>(product, stream);
    case Operands::TF32: return launch<Operands::TF32>(product, stream);
    case Operands::S8S8: return launch<Operands::S8S8>(product, stream);
    case Operands::S8U8: return launch<Operands::S8U8>(product, stream);
    case Operands::U8S8: return launch<Operands::U8S8>(product, stream);
    default: return launch<Operands::U8U8>(product, stream);
    }
}
