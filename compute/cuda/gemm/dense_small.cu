// 16-bit products that are too small to give every multiprocessor a large tile, as those of one
// short text are. Their time is all latency, so tiles are tiny, a block's warps divide K among
// them, and operands go straight from memory to the Tensor Cores.
#include "compute/cuda/gemm/dense_tiles.cuh"
#include "compute/cuda/gemm/finish.cuh"
#include "compute/cuda/gemm/halves.cuh"

namespace {

constexpr int WARPS = 8, THREADS = WARPS * 32;
// A lane loads a run of K from a row. Both operands deal K alike, so its order does not matter.
constexpr int WARP_DEPTH = 4 * ROW_RUN;

template <typename Half, int SIDE> struct SmallTile {
    static constexpr int GROUPS = SIDE / 8, IN_FLIGHT = 12 / GROUPS;
    float sums[GROUPS / 2][GROUPS][4] = {};

    // Rows beyond the end repeat the last, and reach only sums that are never stored.
    static __device__ void find_rows(const Half *(&rows)[GROUPS], const DenseOperand &operand,
                                     int first, int count) {
#pragma unroll
        for (int i = 0; i < GROUPS; i++)
            rows[i] =
                (const Half *)operand.data +
                min(first + i * 8 + (int)threadIdx.x % 32 / 4, count - 1) * operand.row_stride;
    }

    __device__ void multiply(const DenseProduct &product, int top, int left) {
        const Half *a[GROUPS], *b[GROUPS];
        find_rows(a, product.a, top, product.m);
        find_rows(b, product.b, left, product.n);
        const int depth = product.k, own = threadIdx.x % 4 * ROW_RUN;
#pragma unroll 1
        for (int first = threadIdx.x / 32 * WARP_DEPTH; first < depth;
             first += IN_FLIGHT * WARPS * WARP_DEPTH) {
            uint4 rows[IN_FLIGHT][GROUPS] = {}, columns[IN_FLIGHT][GROUPS] = {};
#pragma unroll
            for (int i = 0; i < IN_FLIGHT * GROUPS; i++) {
                int step = i / GROUPS, group = i % GROUPS;
                int k = first + step * WARPS * WARP_DEPTH + own;
                if (k < depth) {
                    rows[step][group] = *(const uint4 *)(a[group] + k);
                    columns[step][group] = *(const uint4 *)(b[group] + k);
                }
            }
#pragma unroll
            for (int step = 0; step < IN_FLIGHT; step++) {
#pragma unroll
                for (int i = 0; i < GROUPS / 2 * GROUPS; i++) {
                    uint4 upper = rows[step][i / GROUPS * 2],
                          lower = rows[step][i / GROUPS * 2 + 1];
                    uint4 column = columns[step][i % GROUPS];
                    float(&some)[4] = sums[i / GROUPS][i % GROUPS];
                    multiply_halves<Half>(some, {upper.x, lower.x, upper.y, lower.y}, column.x,
                                          column.y);
                    multiply_halves<Half>(some, {upper.z, lower.z, upper.w, lower.w}, column.z,
                                          column.w);
                }
            }
        }
    }
};

// The weights do not depend on the kernel before, so they can set out while it runs.
template <int SIDE> __device__ void prefetch_weights(const DenseProduct &product, int left) {
    constexpr int LINE_VALUES = 64, SHARE = THREADS / SIDE;
    int column = left + threadIdx.x / SHARE;
    const uint16_t *row = (const uint16_t *)product.b.data + column * product.b.row_stride;
    for (int k = (blockIdx.y * SHARE + threadIdx.x % SHARE) * LINE_VALUES;
         k < product.k && column < product.n; k += gridDim.y * SHARE * LINE_VALUES)
        prefetch_to_l2(row + k);
    const GpuFinish &finish = product.finish;
    if (threadIdx.x == 0 && finish.bias)
        prefetch_to_l2((const char *)finish.bias +
                       left * (finish.bias_dtype == DTYPE_FP32 ? 4 : 2));
}

template <typename Half, int SIDE>
__global__ void __launch_bounds__(THREADS, 1)
    small_kernel(const __grid_constant__ DenseProduct product) {
    constexpr int RUN = 4;
    __shared__ __align__(16) float parts[WARPS][SIDE][SIDE + 8];
    const int top = blockIdx.y * SIDE, left = blockIdx.x * SIDE, lane = threadIdx.x % 32;
    prefetch_weights<SIDE>(product, left);
    await_earlier_kernels();
    const int row = threadIdx.x / (SIDE / RUN), column = threadIdx.x % (SIDE / RUN) * RUN;
    const bool stores = row < SIDE && top + row < product.m && left + column < product.n;
    if (stores && product.finish.other)
        prefetch_to_l1((const Half *)product.finish.other +
                       (top + row) * product.finish.other_stride + left + column);
    SmallTile<Half, SIDE> tile;
    tile.multiply(product, top, left);
    FinishOperands operands;
    if (stores)
        operands.fetch(product.finish, product.out_dtype, top + row, left + column);
#pragma unroll
    for (int i = 0; i < SIDE / 8; i++)
#pragma unroll
        for (int j = 0; j < SIDE / 8; j++)
            *(float2 *)&parts[threadIdx.x / 32][i * 8 + lane / 4][j * 8 + lane % 4 * 2] = {
                tile.sums[i / 2][j][i % 2 * 2], tile.sums[i / 2][j][i % 2 * 2 + 1]};
    __syncthreads();
    if (!stores)
        return;
    float4 sums = {};
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
        float4 part = *(const float4 *)&parts[warp][row][column];
        sums = {sums.x + part.x, sums.y + part.y, sums.z + part.z, sums.w + part.w};
    }
    store_four(product.out_dtype, product.out, (top + row) * product.n + left + column,
               operands.apply(product.finish, sums), RUN);
}

int side_for(const DenseProduct &product) {
    return count_tiles(product, 16, 16) <= card().multiprocessors ? 16 : 32;
}

template <typename Half> cudaError_t launch(const DenseProduct &product, cudaStream_t stream) {
    int side = side_for(product);
    dim3 blocks(divide_up(product.n, side), divide_up(product.m, side));
    return launch_early(side == 16 ? small_kernel<Half, 16> : small_kernel<Half, 32>,
                        {blocks, THREADS}, stream, product);
}

} // namespace

bool dense_is_small(const DenseProduct &product) {
    // Beyond this, the time goes on streaming the weights.
    constexpr int64_t MOST_WEIGHTS = 4 << 20;
    return dtype_bits(product.a.dtype) == 16 && product.batch == 1 && product.k > 0 &&
           (product.k | product.n) % ROW_RUN == 0 && (uintptr_t)product.out % CHUNK_BYTES == 0 &&
           product.n * product.k <= MOST_WEIGHTS &&
           (product.m <= 64 || !card_is_hopper() ||
            (product.k <= 768 && count_tiles(product, 32, 32) <= card().multiprocessors)) &&
           count_tiles(product, 32, 32) <= 2 * card().multiprocessors;
}

cudaError_t dense_by_small_tiles(const DenseProduct &product, cudaStream_t stream) {
    return product.a.dtype == DTYPE_FP16 ? launch<__half>(product, stream)
                                         : launch<__nv_bfloat16>(product, stream);
}
