// Attention in fp32, for heads of any size and layout. A lane has one key while scores are made,
// and then some columns of the results.
#include "compute/cuda/attention/common.cuh"

namespace {

constexpr int WARPS = 8, WARP_QUERIES = 4, QUERIES = WARPS * WARP_QUERIES, KEYS = WARP;
constexpr int LANE_COLUMNS = MAX_HEAD_SIZE / WARP;

// The queries as [warp][column][query], and a tile of keys or values with an odd stride.
constexpr int shared_bytes(int size) {
    return (QUERIES * size + KEYS * (size | 1)) * sizeof(float);
}

__device__ float read_entry(const GpuHeads &heads, size_t start, int row, int column) {
    size_t entry = start + row * heads.strides[2] + column * heads.strides[3];
    return to_float(heads.dtype, load(heads.dtype, heads.data, entry));
}

// Rows from `end` on are zeros.
__device__ void load_tile(float *tile, GpuHeads heads, size_t start, int first, int end, int size) {
    __syncthreads();
    for (int row = threadIdx.x / WARP; row < KEYS; row += WARPS)
        for (int column = threadIdx.x % WARP; column < size; column += WARP)
            tile[row * (size | 1) + column] =
                first + row < end ? read_entry(heads, start, first + row, column) : 0;
    __syncthreads();
}

__device__ float across_warp(float value, bool largest) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        float other = __shfl_xor_sync(ALL_LANES, value, distance);
        value = largest ? fmaxf(value, other) : value + other;
    }
    return value;
}

__global__ void __launch_bounds__(WARPS *WARP) attend(const __grid_constant__ GpuAttention all) {
    extern __shared__ float4 plain_memory[];
    await_earlier_kernels();
    const Attendance<QUERIES> work(all);
    if (work.is_idle())
        return;
    const int lane = threadIdx.x % WARP, key_size = all.key_size, value_size = all.value_size;
    const int first_query = work.first_query + threadIdx.x / WARP * WARP_QUERIES;
    float4 *queries = plain_memory + threadIdx.x / WARP * key_size;
    float *tile = (float *)plain_memory + QUERIES * key_size;
    for (int i = lane; i < key_size * WARP_QUERIES; i += WARP)
        ((float *)queries)[i] =
            (float)all.settings.scale *
            read_entry(all.q, work.start(all.q, false),
                       min(first_query + i % WARP_QUERIES, work.queries - 1), i / WARP_QUERIES);

    RunningSoftmax softmax[WARP_QUERIES];
    float results[WARP_QUERIES][LANE_COLUMNS] = {};
    const int end = work.end_key(work.first_query + QUERIES - 1);
    for (int first = work.first_key(work.first_query); first < end; first += KEYS) {
        load_tile(tile, all.k, work.start(all.k, true), first, end, key_size);
        float scores[WARP_QUERIES] = {};
        for (int column = 0; column < key_size; column++) {
            float4 q = queries[column];
            float k = tile[lane * (key_size | 1) + column];
            scores[0] += q.x * k, scores[1] += q.y * k, scores[2] += q.z * k, scores[3] += q.w * k;
        }
        const int key = first + lane;
        auto for_each = [&](auto visit) {
#pragma unroll
            for (int i = 0; i < WARP_QUERIES; i++)
                visit(scores[i], first_query + i, key);
        };
        work.apply_rules(for_each);
#pragma unroll
        for (int i = 0; i < WARP_QUERIES; i++) {
            if (key < work.first_key(first_query + i) || key >= work.end_key(first_query + i))
                scores[i] = -INFINITY;
            float shrink = softmax[i].raise(across_warp(scores[i], true));
            scores[i] = softmax[i].weigh(scores[i]);
#pragma unroll
            for (float &result : results[i])
                result *= shrink;
        }
        load_tile(tile, all.v, work.start(all.v, true), first, end, value_size);
        for (int row = 0; row < KEYS; row++) {
            float weights[WARP_QUERIES];
#pragma unroll
            for (int i = 0; i < WARP_QUERIES; i++)
                weights[i] = __shfl_sync(ALL_LANES, scores[i], row);
#pragma unroll
            for (int j = 0; j < LANE_COLUMNS; j++) {
                if (j * WARP >= value_size)
                    break;
                float value = tile[row * (value_size | 1) + min(j * WARP + lane, value_size - 1)];
#pragma unroll
                for (int i = 0; i < WARP_QUERIES; i++)
                    results[i][j] += weights[i] * value;
            }
        }
    }

#pragma unroll
    for (int i = 0; i < WARP_QUERIES; i++) {
        float sum = across_warp(softmax[i].sum, false);
#pragma unroll
        for (int j = 0; j < LANE_COLUMNS; j++)
            if (first_query + i < work.queries && j * WARP + lane < value_size)
                store(all.out.dtype, all.out.data,
                      work.result_start(first_query + i) + j * WARP + lane,
                      convert(all.out.dtype, DTYPE_FP32,
                              code_of(work.gives_zeros(sum) ? 0 : results[i][j] * (1 / sum))));
    }
}

} // namespace

void attend_in_fp32(const GpuAttention &all) {
    size_t bytes = shared_bytes(size_max(all.key_size, all.value_size));
    gpu_check(prepare_kernel<attend>(shared_bytes(MAX_HEAD_SIZE)));
    launch_shaped(attend, {count_blocks<QUERIES>(all), WARPS * WARP, bytes}, all);
}
