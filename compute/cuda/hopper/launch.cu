// Plans a dense product for the Hopper kernel: its tiles, its clusters and its maps for TMA.
#include <algorithm>

#include "compute/cuda/hopper/kernel.cuh"
#include "compute/cuda/hopper/map_encoder.cuh"

namespace {

constexpr int WIDE = 256, NARROW = 64; // a tile's columns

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

bool make_plan(HopperPlan *plan, const DenseProduct &product, int columns) {
    int64_t batch = product.batch, m = product.m, n = product.n, k = product.k;
    int64_t tile_rows = divide_up(m, TILE_ROWS);
    plan->product = product;
    // An odd row of tiles leaves half of its pairs idle, which matters unless there are many rows.
    plan->cluster = tile_rows % 2 == 0 || tile_rows > 16 ? 2 : 1;
    plan->slices = divide_up(dtype_bytes(product.a.dtype, k), SLICE_BYTES);
    plan->out_is_mapped =
        ((uintptr_t)product.out | dtype_bytes(product.out_dtype, n)) % CHUNK_BYTES == 0;
    DenseOperand out = {product.out, product.out_dtype, n, m * n};
    return cut_into_tiles(product, TILE_ROWS * plan->cluster, columns, &plan->grid) &&
           map_tensor(&plan->a, product.a, batch, m, k, TILE_ROWS, true) &&
           map_tensor(&plan->b, product.b, batch, n, k, columns / plan->cluster, true) &&
           (!plan->out_is_mapped || map_tensor(&plan->out, out, batch, m, n, WARP_ROWS, false));
}

template <Operands OPERANDS, int COLUMNS>
cudaError_t launch_tiles(const DenseProduct &product, int multiprocessors, cudaStream_t stream) {
    constexpr int BYTES = sizeof(HopperShared<COLUMNS>);
    auto kernel = hopper_kernel<OPERANDS, COLUMNS>;
    HopperPlan plan = {};
    if (!make_plan(&plan, product, COLUMNS))
        return cudaErrorInvalidValue;
    cudaError_t status =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES);
    if (status != cudaSuccess)
        return status;
    unsigned clusters = std::min<unsigned>(plan.grid.count, multiprocessors / plan.cluster);
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {(unsigned)plan.cluster, 1, 1};
    cudaLaunchConfig_t launch = {
        clusters * plan.cluster, HOPPER_THREADS, BYTES, stream, &cluster, 1};
    return cudaLaunchKernelEx(&launch, kernel, plan);
}

// A narrow tile has a quarter of the sums and takes about half the time, so it pays only where
// wide ones would leave much of the GPU idle.
template <Operands OPERANDS>
cudaError_t launch(const DenseProduct &product, int multiprocessors, cudaStream_t stream) {
    auto waves = [&](int columns) {
        return divide_up(count_tiles(product, TILE_ROWS, columns), multiprocessors);
    };
    if (waves(NARROW) <= 2 * waves(WIDE))
        return launch_tiles<OPERANDS, NARROW>(product, multiprocessors, stream);
    return launch_tiles<OPERANDS, WIDE>(product, multiprocessors, stream);
}

} // namespace

bool wgmma_takes(const DenseProduct &product, Operands operands) {
    // TMA's coordinates are int32, and tiles overhang the edges.
    bool fits = std::max({product.batch, product.m, product.n, product.k}) < INT32_MAX / 2;
    return operands != Operands::FP64 && fits && map_encoder();
}

cudaError_t dense_by_wgmma(const DenseProduct &product, Operands operands, int multiprocessors,
                           cudaStream_t stream) {
    switch (operands) {
    case Operands::FP16: return launch<Operands::FP16>(product, multiprocessors, stream);
    case Operands::BF16: return launch<Operands::BF16>(product, multiprocessors, stream);
    case Operands::TF32: return launch<Operands::TF32>(product, multiprocessors, stream);
    case Operands::S8S8: return launch<Operands::S8S8>(product, multiprocessors, stream);
    case Operands::S8U8: return launch<Operands::S8U8>(product, multiprocessors, stream);
    case Operands::U8S8: return launch<Operands::U8S8>(product, multiprocessors, stream);
    default: return launch<Operands::U8U8>(product, multiprocessors, stream);
    }
}
