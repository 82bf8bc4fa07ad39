// Attention in 16 bits, by mma.sync. A warp keeps its queries, scores and results in registers,
// while keys and values stream through shared memory.
#include "compute/cuda/attention/common.cuh"
#include "compute/cuda/gemm/halves.cuh"

namespace {

constexpr int WARPS = 4, WARP_QUERIES = 16, QUERIES = WARPS * WARP_QUERIES, KEYS = 64;
constexpr int LARGEST_SIZE = 128;
static_assert(QUERIES == KEYS, "queries and results pass through a tile for keys");

// Heads that are smaller than SIZE are padded with zeros. The spare run keeps rows in other banks.
template <typename Half, int SIZE> struct Tile {
    static constexpr int RUNS = SIZE / ROW_RUN;
    uint4 rows[KEYS][RUNS + 1];

    // Rows from `count` on become zeros. There is at least one before them.
    __device__ __forceinline__ void request(const Half *first, size_t stride, int count, int size) {
        constexpr int PASS = WARPS * WARP / RUNS;
        const int top = threadIdx.x / RUNS, run = threadIdx.x % RUNS;
        const Half *own = first + top * stride + run * ROW_RUN;
        const int left = run * ROW_RUN < size ? count - top : 0;
#pragma unroll
        for (int row = 0; row < KEYS; row += PASS, own += PASS * stride)
            asm volatile(
                "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(top + row, run)),
                "l"(row < left ? own : first), "r"(row < left ? 16 : 0)
                : "memory");
    }

    __device__ uint32_t address(int row, int run) const {
        return __cvta_generic_to_shared(&rows[row][run]);
    }

    // The operand of 16 queries and 16 columns.
    __device__ void load_queries(uint32_t (&words)[4], int query, int column) const {
        int lane = threadIdx.x % WARP;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address(query + lane % 16, column / ROW_RUN + lane / 16))
                     : "memory");
    }

    // For 16 keys and 16 columns: both operands of the first 8 keys, and then of the others.
    __device__ void load_keys(uint32_t (&words)[4], int key, int column) const {
        int lane = threadIdx.x % WARP;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address(key + lane / 16 * 8 + lane % 8, column / ROW_RUN + lane / 8 % 2))
                     : "memory");
    }

    // The same for the first 8 columns, and then the others.
    __device__ void load_values(uint32_t (&words)[4], int key, int column) const {
        int lane = threadIdx.x % WARP;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address(key + lane % 16, column / ROW_RUN + lane / 16))
                     : "memory");
    }
};

template <typename Half, int SIZE> struct Stage { Tile<Half, SIZE> keys, values; };

// Four neighbouring lanes share a query.
template <typename Combine> __device__ float across_query(float value, Combine combine) {
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, 1));
    return combine(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

// Of every 8 columns or keys, a thread has two neighbours for one query and for the one 8 below.
// Without RULES the scale is positive, and is left to the softmax.
template <typename Half, int SIZE, bool RULES> struct Queries {
    const Attendance<QUERIES> &work;
    const int first, query, column; // the warp's first query, and this thread's place
    uint32_t fragments[SIZE / 16][4];
    float results[SIZE / 8][4] = {};
    RunningSoftmax softmax[2];

    __device__ Queries(const Attendance<QUERIES> &work, const Tile<Half, SIZE> &tile)
        : work(work), first(work.first_query + threadIdx.x / WARP * WARP_QUERIES),
          query(first + threadIdx.x % WARP / 4), column(threadIdx.x % 4 * 2) {
#pragma unroll
        for (int step = 0; step < SIZE / 16; step++)
            tile.load_queries(fragments[step], first - work.first_query, step * 16);
    }

    __device__ __forceinline__ void
    score(float (&scores)[KEYS / 8][4], const Tile<Half, SIZE> &keys, int first_key, float scale) {
#pragma unroll
        for (int step = 0; step < SIZE / 16; step++) {
#pragma unroll
            for (int j = 0; j < KEYS / 16; j++) {
                uint32_t words[4];
                keys.load_keys(words, j * 16, step * 16);
                multiply_halves<Half>(scores[2 * j], fragments[step], words[0], words[1]);
                multiply_halves<Half>(scores[2 * j + 1], fragments[step], words[2], words[3]);
            }
        }
        auto for_each = [&](auto visit) {
#pragma unroll
            for (int i = 0; i < KEYS / 2; i++)
                visit(scores[i / 4][i % 4], query + i / 2 % 2 * 8,
                      first_key + i / 4 * 8 + column + i % 2);
        };
        if constexpr (RULES) {
            for_each([&](float &score, int, int) { score *= scale; });
            work.apply_rules(for_each);
        }
        if (first_key >= work.first_key(first + WARP_QUERIES - 1) &&
            first_key + KEYS <= work.end_key(first))
            return;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int low = work.first_key(query + half * 8) - first_key - column;
            int high = work.end_key(query + half * 8) - first_key - column;
#pragma unroll
            for (int i = 0; i < KEYS / 4; i++)
                if (int key = i / 2 * 8 + i % 2; key < low || key >= high)
                    scores[i / 2][2 * half + i % 2] = -INFINITY;
        }
    }

    __device__ __forceinline__ void attend(const Stage<Half, SIZE> &stage, int first_key,
                                           float scale) {
        float scores[KEYS / 8][4] = {};
        score(scores, stage.keys, first_key, scale);
        const float rate = RULES ? LOG2_E : scale * LOG2_E;
        uint32_t weights[KEYS / 16][4];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float largest = -INFINITY;
#pragma unroll
            for (auto &some : scores)
                largest = fmaxf(largest, fmaxf(some[2 * half], some[2 * half + 1]));
            float shrink = softmax[half].raise(
                across_query(largest, [](float a, float b) { return fmaxf(a, b); }), rate);
#pragma unroll
            for (auto &some : results)
                some[2 * half] *= shrink, some[2 * half + 1] *= shrink;
#pragma unroll
            for (int j = 0; j < KEYS / 8; j++)
                weights[j / 2][j % 2 * 2 + half] =
                    pack_halves<Half>(softmax[half].weigh(scores[j][2 * half], rate),
                                      softmax[half].weigh(scores[j][2 * half + 1], rate));
        }
#pragma unroll
        for (int step = 0; step < KEYS / 16; step++) {
#pragma unroll
            for (int j = 0; j < SIZE / 16; j++) {
                uint32_t words[4];
                stage.values.load_values(words, step * 16, j * 16);
                multiply_halves<Half>(results[2 * j], weights[step], words[0], words[1]);
                multiply_halves<Half>(results[2 * j + 1], weights[step], words[2], words[3]);
            }
        }
    }

    __device__ __forceinline__ void divide_by_sums() {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float sum = across_query(softmax[half].sum, [](float a, float b) { return a + b; });
            float factor = __fdividef(1, sum);
            bool zeros = work.gives_zeros(sum);
#pragma unroll
            for (auto &some : results) {
                some[2 * half] = zeros ? 0 : some[2 * half] * factor;
                some[2 * half + 1] = zeros ? 0 : some[2 * half + 1] * factor;
            }
        }
    }

    __device__ __forceinline__ void store_floats() const {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float *row = (float *)work.all.out.data + work.result_start(query + half * 8) + column;
#pragma unroll
            for (int j = 0; j < SIZE / 8; j++)
                if (query + half * 8 < work.queries && j * 8 < work.all.value_size)
                    *(float2 *)(row + j * 8) = {results[j][2 * half], results[j][2 * half + 1]};
        }
    }

    // Through the warp's own rows of a tile, so that its stores are of whole lines.
    __device__ __forceinline__ void store_halves(Tile<Half, SIZE> &tile) const {
        constexpr int RUNS = SIZE / ROW_RUN, PASS = WARP / RUNS;
        auto *rows = tile.rows + (first - work.first_query);
        const int lane = threadIdx.x % WARP, run = lane % RUNS, size = work.all.value_size;
#pragma unroll
        for (int i = 0; i < 2 * RUNS; i++)
            ((uint32_t *)&rows[i % 2 * 8 + lane / 4][i / 2])[lane % 4] =
                pack_halves<Half>(results[i / 2][i % 2 * 2], results[i / 2][i % 2 * 2 + 1]);
        __syncwarp();
        Half *out = (Half *)work.all.out.data + work.result_start(first) + run * ROW_RUN;
        const size_t stride = (size_t)work.all.heads * size;
#pragma unroll
        for (int top = 0; top < WARP_QUERIES; top += PASS)
            if (int row = top + lane / RUNS; first + row < work.queries && run * ROW_RUN < size)
                *(uint4 *)(out + row * stride) = rows[row][run];
    }
};

__device__ void await_tiles() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

template <typename Half, int SIZE, bool RULES>
__global__ void __launch_bounds__(WARPS *WARP, SIZE > 64   ? 2
                                               : RULES     ? 3
                                               : SIZE > 32 ? 4
                                                           : 5)
    attend(const __grid_constant__ GpuAttention all) {
    extern __shared__ uint4 stage_memory[];
    auto *stages = (Stage<Half, SIZE> *)stage_memory;
    const Attendance<QUERIES> work(all); // offsets come from the host, and not from a kernel
    const size_t query_stride = all.q.strides[2];
    const size_t key_stride = all.k.strides[2], value_stride = all.v.strides[2];
    const int end = work.end_key(work.first_query + QUERIES - 1);
    int first = work.first_key(work.first_query), turn = 0;
    const Half *own =
        (const Half *)all.q.data + work.start(all.q, false) + work.first_query * query_stride;
    const Half *keys = (const Half *)all.k.data + work.start(all.k, true) + first * key_stride;
    const Half *values = (const Half *)all.v.data + work.start(all.v, true) + first * value_stride;
    auto request = [&](Stage<Half, SIZE> &stage, int count) {
        if (count <= 0)
            return;
        stage.keys.request(keys, key_stride, count, all.key_size);
        stage.values.request(values, value_stride, count, all.value_size);
        keys += KEYS * key_stride;
        values += KEYS * value_stride;
    };
    await_earlier_kernels();
    if (work.is_idle())
        return;
    stages[1].keys.request(own, query_stride, work.queries - work.first_query, all.key_size);
    request(stages[0], end - first);
    await_tiles();
    Queries<Half, SIZE, RULES> queries(work, stages[1].keys);
    const float scale = all.settings.scale;
#pragma unroll 1
    for (; first < end; first += KEYS, turn ^= 1) {
        await_tiles(); // this stage has arrived, and everyone is done with the other
        request(stages[turn ^ 1], end - first - KEYS);
        if (queries.first < work.queries)
            queries.attend(stages[turn], first, scale);
    }
    queries.divide_by_sums();
    if (all.out.dtype == DTYPE_FP32)
        queries.store_floats();
    else
        queries.store_halves(stages[turn].values);
}

template <typename Half, int SIZE, bool RULES> void queue(const GpuAttention &all) {
    constexpr int BYTES = 2 * sizeof(Stage<Half, SIZE>);
    gpu_check(prepare_kernel<attend<Half, SIZE, RULES>>(BYTES));
    launch_shaped(attend<Half, SIZE, RULES>, {count_blocks<QUERIES>(all), WARPS * WARP, BYTES},
                  all);
}

template <typename Half, int SIZE> void queue(const GpuAttention &all) {
    bool has_rules = all.settings.rule_count > 0 || !((float)all.settings.scale > 0);
    (has_rules ? queue<Half, SIZE, true> : queue<Half, SIZE, false>)(all);
}

template <typename Half> void queue(const GpuAttention &all) {
    size_t size = size_max(all.key_size, all.value_size);
    (size <= 32 ? queue<Half, 32> : size <= 64 ? queue<Half, 64> : queue<Half, LARGEST_SIZE>)(all);
}

bool has_whole_runs(const GpuHeads &heads, DType dtype, int size) {
    const size_t *strides = heads.strides;
    return heads.dtype == dtype && strides[3] == 1 && size <= LARGEST_SIZE &&
           (size | strides[0] | strides[1] | strides[2]) % ROW_RUN == 0 &&
           (uintptr_t)heads.data % sizeof(uint4) == 0;
}

} // namespace

void gpu_attend(const GpuAttention *all) {
    DType dtype = all->q.dtype;
    if (dtype_bits(dtype) != 16 || (all->out.dtype != dtype && all->out.dtype != DTYPE_FP32) ||
        !has_whole_runs(all->q, dtype, all->key_size) ||
        !has_whole_runs(all->k, dtype, all->key_size) ||
        !has_whole_runs(all->v, dtype, all->value_size))
        attend_in_fp32(*all);
    else if (dtype == DTYPE_FP16)
        queue<__half>(*all);
    else
        queue<__nv_bfloat16>(*all);
}
