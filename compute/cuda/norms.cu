// The norms between a network's layers: short 16-bit rows, with no terms but a gain and a bias. A
// warp takes a row. With nothing to choose at run time, it is about twice as quick as rows.cu.
#include "compute/cuda/norms.cuh"

#include "compute/cuda/floats.cuh"

namespace {

constexpr int WARPS = 4, MOST_RUNS = 4; // of a lane

struct Norm {
    const void *source, *gain, *bias; // the bias may be NULL
    void *out;
    size_t source_stride, out_stride;
    unsigned rows, columns;
    float epsilon, share; // of a column in a mean
    bool centres;
};

__device__ float sum_of_warp(float value) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

template <typename Half, typename Weight, int RUNS>
__global__ void __launch_bounds__(WARPS *WARP) normalise_short_rows(const Norm norm) {
    const unsigned row = blockIdx.x * WARPS + threadIdx.x / WARP, own = threadIdx.x * ROW_RUN;
    if (blockIdx.x == 0 && own < norm.columns) { // these have long left the cache
        prefetch_to_l2((const Weight *)norm.gain + own);
        prefetch_to_l2((const Weight *)(norm.bias ? norm.bias : norm.gain) + own);
    }
    auto for_each_run = [&](auto visit) {
#pragma unroll
        for (int run = 0; run < RUNS; run++)
            if (unsigned column = (run * WARP + threadIdx.x % WARP) * ROW_RUN;
                column < norm.columns)
                visit(run, column);
    };
    float values[RUNS][ROW_RUN];
    auto for_each = [&](auto visit) {
        for_each_run([&](int run, unsigned) {
#pragma unroll
            for (int i = 0; i < ROW_RUN; i++)
                visit(values[run][i], run, i);
        });
    };
    Run<Half, ROW_RUN> found[RUNS];
    Run<Weight, ROW_RUN> gains[RUNS], biases[RUNS] = {};
    await_earlier_kernels();
    if (row >= norm.rows)
        return;
    for_each_run([&](int run, unsigned column) {
        found[run].load((const Half *)norm.source + row * norm.source_stride + column);
        gains[run].load((const Weight *)norm.gain + column);
        if (norm.bias)
            biases[run].load((const Weight *)norm.bias + column);
    });
    float sum = 0, squares = 0;
    for_each([&](float &value, int run, int i) { sum += value = found[run].at(i); });
    float mean = norm.centres ? __fdividef(sum_of_warp(sum), norm.columns) : 0;
    for_each([&](float &value, int, int) {
        value -= mean;
        squares += value * value;
    });
    float factor = rsqrtf(sum_of_warp(squares) * norm.share + norm.epsilon);
    for_each([&](float &value, int run, int i) {
        value = value * factor * gains[run].at(i) + biases[run].at(i);
    });
    for_each_run([&](int run, unsigned column) {
        Run<Half, ROW_RUN>::store((Half *)norm.out + row * norm.out_stride + column, values[run]);
    });
}

template <typename Half, typename Weight> void queue(const Norm &norm) {
    size_t runs = ceil_div(norm.columns, WARP * ROW_RUN);
    launch_shaped(runs <= 2   ? normalise_short_rows<Half, Weight, 2>
                  : runs == 3 ? normalise_short_rows<Half, Weight, 3>
                              : normalise_short_rows<Half, Weight, MOST_RUNS>,
                  {(unsigned)ceil_div(norm.rows, WARPS), WARPS * WARP}, norm);
}

bool is_one_row(const GpuMatrix &matrix) {
    return matrix.data && !matrix.is_column &&
           (matrix.strides[0] | matrix.strides[1] | matrix.strides[2]) == 0;
}

// Returns the dtype of the gain and the bias, or DTYPE_NONE if the terms are not just those.
DType find_weights(const GpuRowMap &map, Norm *norm) {
    DType dtype = DTYPE_NONE;
    for (const GpuTerm *term = map.terms.at; term < map.terms.at + map.terms.count; term++) {
        if (term->result != DTYPE_FP32 && term->result != map.out_dtype)
            return DTYPE_NONE;
        if (term->op == OP_CAST)
            continue;
        if (norm->bias || term->op != (norm->gain ? OP_ADD : OP_MUL) || !is_one_row(term->other) ||
            (norm->gain && term->other.dtype != dtype))
            return DTYPE_NONE;
        (norm->gain ? norm->bias : norm->gain) = term->other.data;
        dtype = term->other.dtype;
    }
    return dtype;
}

} // namespace

bool queue_short_norm(const GpuRowMap &map) {
    const GpuMatrix &source = map.source;
    const DType half = map.out_dtype;
    Norm norm = {(const uint16_t *)source.data + map.first_source_row * source.strides[0],
                 nullptr,
                 nullptr,
                 map.out,
                 source.strides[0],
                 map.out_stride,
                 map.rows,
                 map.columns,
                 map.epsilon,
                 1.0F / map.columns,
                 map.op == OP_LAYER_NORM};
    DType weights = find_weights(map, &norm);
    if ((map.op != OP_LAYER_NORM && map.op != OP_RMS_NORM) || half == DTYPE_FP32 ||
        source.dtype != half || source.is_column || map.columns > MOST_RUNS * WARP * ROW_RUN ||
        source.extents[0] < (size_t)map.first_source_row + map.rows ||
        (weights != DTYPE_FP32 && weights != half))
        return false;
    if (half == DTYPE_FP16)
        (weights == half ? queue<__half, __half> : queue<__half, float>)(norm);
    else
        (weights == half ? queue<__nv_bfloat16, __nv_bfloat16> : queue<__nv_bfloat16, float>)(norm);
    return true;
}
