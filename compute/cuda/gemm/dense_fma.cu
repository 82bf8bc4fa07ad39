// Dense products in the dtypes that Tensor Cores lack: true fp32 and int64.
#include "compute/cuda/gemm/dense_pipeline.cuh"

namespace {

__device__ float multiply_add(float a, float b, float sum) {
    return fmaf(a, b, sum);
}

__device__ uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t sum) {
    return a * b + sum;
}

// A square of threads, each with DOWN x ACROSS sums spaced a side apart. A sum takes its terms in
// the order of K, so the size of the tile does not change the result.
template <typename Value, int DOWN, int ACROSS> struct FmaCore {
    using Sum = Value;
    static constexpr int SIDE = 16, ROWS = DOWN * SIDE, COLUMNS = ACROSS * SIDE;
    static constexpr int VALUE_BYTES = sizeof(Value), THREADS = SIDE * SIDE;
    static constexpr bool FETCHES = false;
    struct alignas(CHUNK_BYTES) Chunk {
        Value values[CHUNK_BYTES / VALUE_BYTES];
    };
    Sum sums[DOWN][ACROSS];

    // A warp covers 4 x 8 threads of the square, so it reads few distinct chunks at a time.
    static __device__ int top() {
        return threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8;
    }
    static __device__ int left() {
        return threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8;
    }

    __device__ void fetch(const char *, const char *, int) {
    }

    __device__ __forceinline__ void add(const char *a, const char *b, int step) {
        constexpr int STEP_CHUNKS = STEP_BYTES / CHUNK_BYTES;
#pragma unroll
        for (int chunk = step * STEP_CHUNKS; chunk < (step + 1) * STEP_CHUNKS; chunk++) {
            Chunk rows[DOWN], columns[ACROSS];
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                rows[i] = *(const Chunk *)(a + swizzled(top(), chunk) + i * SIDE * SLICE_BYTES);
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                columns[j] = *(const Chunk *)(b + swizzled(left(), chunk) + j * SIDE * SLICE_BYTES);
#pragma unroll
            for (int k = 0; k < CHUNK_BYTES / VALUE_BYTES; k++)
#pragma unroll
                for (int i = 0; i < DOWN; i++)
#pragma unroll
                    for (int j = 0; j < ACROSS; j++)
                        sums[i][j] =
                            multiply_add(rows[i].values[k], columns[j].values[k], sums[i][j]);
        }
    }

    template <typename Visit> __device__ void for_each(Visit visit) const {
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                visit(top() + i * SIDE, left() + j * SIDE, sums[i][j]);
    }

    __device__ void store(const DenseProduct &product, TilePlace place, char *) const {
        if constexpr (std::is_same_v<Sum, float>)
            with_float_type(product.out_dtype, [&](auto number) {
                store_tile<decltype(number)>(*this, product, place);
            });
        else
            store_tile<Sum>(*this, product, place);
    }
};

} // namespace

cudaError_t dense_by_fma(const DenseProduct &product, cudaStream_t stream) {
    using Large = FmaCore<float, 8, 8>;
    if (product.a.dtype == DTYPE_INT64)
        return launch_pipeline<FmaCore<uint64_t, 2, 4>>(product, stream);
    // Large tiles pay only if their rows are in use and they occupy much of the GPU.
    if (product.m > Large::ROWS / 4 &&
        count_tiles(product, Large::ROWS, Large::COLUMNS) > card().multiprocessors / 3)
        return launch_pipeline<Large>(product, stream);
    return launch_pipeline<FmaCore<float, 1, 4>>(product, stream);
}
