// Dense products on the Tensor Cores of sm_80 and later, by mma.sync.
#include "compute/cuda/gemm/dense_pipeline.cuh"

namespace {

// Counted in bytes, every type has the same fragments: a step of 16 rows takes four registers.
// The same load serves `b`, where it holds two groups of 8 columns: registers 0 and 2, and 1 and 3.
template <Operands OPERANDS>
__device__ void load_fragment(uint32_t (&fragment)[4], const char *slice, int top, int step) {
    int lane = threadIdx.x % 32;
    if constexpr (OPERANDS == Operands::FP64) {
        // ldmatrix would split the values. Pairing distant chunks of K avoids bank conflicts.
        for (int half = 0; half < 2; half++) {
            int at = swizzled(top + half * 8 + lane / 4, step + lane % 4 / 2 * 4) + lane % 2 * 8;
            uint2 value = *(const uint2 *)(slice + at);
            fragment[half] = value.x;
            fragment[half + 2] = value.y;
        }
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                     : "r"(shared_address(slice) + swizzled(top + lane % 16, step * 2 + lane / 16))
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
template <Operands OPERANDS, typename SumType> struct MmaCore {
    using Sum = SumType;
    static constexpr int ROWS = 128, COLUMNS = 128, VALUE_BYTES = operand_bytes(OPERANDS);
    static constexpr int DOWN = 4, ACROSS = 32 / sizeof(Sum); // a warp's groups of 16 x 8
    static constexpr int WARPS_ACROSS = COLUMNS / 8 / ACROSS, THREADS = 2 * WARPS_ACROSS * 32;
    Sum sums[DOWN][ACROSS][4];

    static __device__ int top() {
        return threadIdx.x / 32 / WARPS_ACROSS * DOWN * 16;
    }
    static __device__ int left() {
        return threadIdx.x / 32 % WARPS_ACROSS * ACROSS * 8;
    }

    // Each step's fragments load while the step before is multiplied.
    __device__ void add(const char *a, const char *b) {
        constexpr int STEPS = SLICE_BYTES / STEP_BYTES;
        uint32_t rows[2][DOWN][4], columns[2][ACROSS / 2][4];
        auto load = [&](int step) {
#pragma unroll
            for (int j = 0; j < ACROSS / 2; j++)
                load_fragment<OPERANDS>(columns[step % 2][j], b, left() + j * 16, step);
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                load_fragment<OPERANDS>(rows[step % 2][i], a, top() + i * 16, step);
        };
        load(0);
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step + 1 < STEPS)
                load(step + 1);
#pragma unroll
            for (int i = 0; i < DOWN; i++)
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    multiply<OPERANDS>(sums[i][j], rows[step % 2][i],
                                       columns[step % 2][j / 2][j % 2],
                                       columns[step % 2][j / 2][j % 2 + 2]);
        }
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
};

} // namespace

cudaError_t dense_by_mma(const DenseProduct &product, Operands operands, cudaStream_t stream) {
    switch (operands) {
    case Operands::FP16: return launch_pipeline<MmaCore<Operands::FP16, float>>(product, stream);
    case Operands::BF16: return launch_pipeline<MmaCore<Operands::BF16, float>>(product, stream);
    case Operands::TF32: return launch_pipeline<MmaCore<Operands::TF32, float>>(product, stream);
    case Operands::S8S8: return launch_pipeline<MmaCore<Operands::S8S8, int32_t>>(product, stream);
    case Operands::S8U8: return launch_pipeline<MmaCore<Operands::S8U8, int32_t>>(product, stream);
    case Operands::U8S8: return launch_pipeline<MmaCore<Operands::U8S8, int32_t>>(product, stream);
    case Operands::U8U8: return launch_pipeline<MmaCore<Operands::U8U8, int32_t>>(product, stream);
    default: return launch_pipeline<MmaCore<Operands::FP64, double>>(product, stream);
    }
}
