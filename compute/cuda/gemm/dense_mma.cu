// Dense products on the Tensor Cores of sm_80 and later, by mma.sync.
#include "compute/cuda/gemm/dense_pipeline.cuh"
#include "compute/cuda/gemm/finish.cuh"

namespace {

// Counted in bytes, every type has the same fragments: a step of 16 rows takes four registers.
// Those of `b` hold two groups of 8 columns. Each must be in neighbouring registers, or every
// instruction would first copy them.
template <Operands OPERANDS, bool IS_B>
__device__ void load_fragment(uint32_t (&fragment)[4], const char *slice, int top, int step) {
    int lane = threadIdx.x % 32;
    if constexpr (OPERANDS == Operands::FP64) {
        // ldmatrix would split the values. Pairing distant chunks of K avoids bank conflicts.
        for (int half = 0; half < 2; half++) {
            int at = swizzled(top + half * 8 + lane / 4, step + lane % 4 / 2 * 4) + lane % 2 * 8;
            uint2 value = *(const uint2 *)(slice + at);
            fragment[IS_B ? 2 * half : half] = value.x;
            fragment[IS_B ? 2 * half + 1 : half + 2] = value.y;
        }
    } else {
        int half = IS_B ? lane / 16 : lane / 8 % 2, chunk = IS_B ? lane / 8 % 2 : lane / 16;
        asm volatile(
            "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
            : "r"(shared_address(slice) + swizzled(top + half * 8 + lane % 8, step * 2 + chunk))
            : "memory");
    }
    if constexpr (OPERANDS == Operands::TF32) // the Tensor Cores would truncate
        for (uint32_t &value : fragment)
            asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(value) : "f"(__uint_as_float(value)));
}

#define MMA(form, kind)                                                                            \
    asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
                 "{%0, %1, %2, %3};"                                                               \
                 : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// Each of these adds one step to 16 x 8 sums.
template <Operands OPERANDS>
__device__ void multiply(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (OPERANDS == Operands::FP16)
        MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else if constexpr (OPERANDS == Operands::BF16)
        MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    else
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}

template <Operands OPERANDS>
__device__ void multiply(int32_t (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (OPERANDS == Operands::S8S8)
        MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    else if constexpr (OPERANDS == Operands::S8U8)
        MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
    else if constexpr (OPERANDS == Operands::U8S8)
        MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
    else
        MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
}

template <Operands OPERANDS>
__device__ void multiply(double (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    double rows[2] = {__hiloint2double(a[2], a[0]), __hiloint2double(a[3], a[1])};
    double column = __hiloint2double(b1, b0);
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(rows[0]), "d"(rows[1]), "d"(column));
#else
    for (int half = 0; half < 2; half++)
        asm volatile(
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[half * 2]), "+d"(sums[half * 2 + 1])
            : "d"(rows[half]), "d"(column));
#endif
}

// Two rows of warps, each with 128 registers of sums: 64 x 64 of them, or 64 x 32 in fp64.
template <Operands OPERANDS, typename SumType, int WIDTH = 128> struct MmaCore {
    using Sum = SumType;
    static constexpr int ROWS = 128, COLUMNS = WIDTH, VALUE_BYTES = operand_bytes(OPERANDS);
    static constexpr int DOWN = 4, ACROSS = 32 / sizeof(Sum); // a warp's groups of 16 x 8
    static constexpr int WARPS_ACROSS = COLUMNS / 8 / ACROSS, THREADS = 2 * WARPS_ACROSS * 32;
    static constexpr bool FETCHES = true;
    Sum sums[DOWN][ACROSS][4];
    uint32_t rows[2][DOWN][4], columns[2][ACROSS / 2][4]; // of this step, and of the next

    static __device__ int top() {
        return threadIdx.x / 32 / WARPS_ACROSS * DOWN * 16;
    }
    static __device__ int left() {
        return threadIdx.x / 32 % WARPS_ACROSS * ACROSS * 8;
    }

    __device__ __forceinline__ void fetch(const char *a, const char *b, int step) {
#pragma unroll
        for (int j = 0; j < ACROSS / 2; j++)
            load_fragment<OPERANDS, true>(columns[step % 2][j], b, left() + j * 16, step);
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            load_fragment<OPERANDS, false>(rows[step % 2][i], a, top() + i * 16, step);
    }

    __device__ __forceinline__ void add(const char *, const char *, int step) {
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                multiply<OPERANDS>(sums[i][j], rows[step % 2][i],
                                   columns[step % 2][j / 2][j % 2 * 2],
                                   columns[step % 2][j / 2][j % 2 * 2 + 1]);
    }

    template <typename Visit> __device__ void for_each(Visit visit) const {
        int row = top() + threadIdx.x % 32 / 4, column = left() + threadIdx.x % 4 * 2;
#pragma unroll
        for (int i = 0; i < DOWN * 2; i++)
#pragma unroll
            for (int j = 0; j < ACROSS * 2; j++)
                visit(row + i * 8, column + j / 2 * 8 + j % 2,
                      sums[i / 2][j / 2][i % 2 * 2 + j % 2]);
    }

    // Through the warp's own strip of shared memory, so that its stores are of whole lines. The
    // bits of int32 pass as those of fp32.
    __device__ void store_strips(const DenseProduct &product, TilePlace place, char *room) const {
        constexpr int WIDE = ACROSS * 8, STRIP_ROWS = 32, LANES_ACROSS = WIDE / 4;
        auto *strip = (Sum(*)[WIDE + 8]) room + threadIdx.x / 32 * STRIP_ROWS;
        const int lane = threadIdx.x % 32, own = lane % LANES_ACROSS * 4;
        const int64_t first_row = (int64_t)place.row * ROWS + top();
        const int64_t column = (int64_t)place.column * COLUMNS + left() + own;
        const DType dtype = std::is_same_v<Sum, float> ? product.out_dtype : DTYPE_FP32;
#pragma unroll
        for (int first = 0; first < DOWN * 16; first += STRIP_ROWS) {
            __syncwarp();
#pragma unroll
            for (int i = 0; i < STRIP_ROWS / 8 * ACROSS; i++) {
                const Sum *pair =
                    sums[first / 16 + i / ACROSS / 2][i % ACROSS] + i / ACROSS % 2 * 2;
                Sum *target = &strip[i / ACROSS * 8 + lane / 4][i % ACROSS * 8 + lane % 4 * 2];
                target[0] = pair[0], target[1] = pair[1];
            }
            __syncwarp();
#pragma unroll 2
            for (int i = lane / LANES_ACROSS; i < STRIP_ROWS; i += 32 / LANES_ACROSS) {
                int64_t row = first_row + first + i;
                float4 values = *(const float4 *)&strip[i][own];
                if (row >= product.m || column >= product.n)
                    break;
                if constexpr (VALUE_BYTES == 2)
                    values = finish_four(product.finish, dtype, row, column, values);
                store_four(dtype, product.out, (place.batch * product.m + row) * product.n + column,
                           values, product.n - column);
            }
        }
    }

    __device__ void store(const DenseProduct &product, TilePlace place, char *room) const {
        if constexpr (sizeof(Sum) == 4)
            store_strips(product, place, room);
        else
            store_tile<Sum>(*this, product, place);
    }
};

// Wide tiles draw a quarter less on the L2 cache. Not every card has the shared memory for them.
template <Operands OPERANDS, typename Sum>
cudaError_t launch_widest(const DenseProduct &product, cudaStream_t stream) {
    using Wide = MmaCore<OPERANDS, Sum, 256>;
    if (card().shared_bytes >= pipeline_bytes<Wide>() && product.n >= Wide::COLUMNS &&
        count_tiles(product, Wide::ROWS, Wide::COLUMNS) >= card().multiprocessors)
        return launch_pipeline<Wide>(product, stream);
    return launch_pipeline<MmaCore<OPERANDS, Sum>>(product, stream);
}

} // namespace

cudaError_t dense_by_mma(const DenseProduct &product, Operands operands, cudaStream_t stream) {
    switch (operands) {
    case Operands::FP16: return launch_widest<Operands::FP16, float>(product, stream);
    case Operands::BF16: return launch_widest<Operands::BF16, float>(product, stream);
    case Operands::TF32: return launch_pipeline<MmaCore<Operands::TF32, float>>(product, stream);
    case Operands::S8S8: return launch_widest<Operands::S8S8, int32_t>(product, stream);
    case Operands::S8U8: return launch_pipeline<MmaCore<Operands::S8U8, int32_t>>(product, stream);
    case Operands::U8S8: return launch_pipeline<MmaCore<Operands::U8S8, int32_t>>(product, stream);
    case Operands::U8U8: return launch_pipeline<MmaCore<Operands::U8U8, int32_t>>(product, stream);
    default: return launch_pipeline<MmaCore<Operands::FP64, double>>(product, stream);
    }
}
