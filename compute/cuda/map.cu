// Element-wise steps, the steps along a row, and automatic scales. One kernel interprets any chain
// of links over any dtypes. All its threads take the same branches.
#include "compute/cuda/arithmetic.cuh"

#include <float.h>

#include "compute/cuda/checks.cuh"
#include "compute/graph/activation.h"

namespace {

#define FUNCTION_CASE(NAME, name)                                                                  \
    case OP_##NAME: return name(x);

__device__ __noinline__ double unary(int op, double x) {
    switch (op) {
        FUNCTION_OPS(FUNCTION_CASE)
    default: return activate(op, x);
    }
}

__device__ __int128 widen(const GpuView &view, Code bits) {
    return view.dtype == DTYPE_UINT64 ? (__int128)bits : (__int128)(int64_t)bits;
}

__device__ __noinline__ Code dequantise(const GpuReader &reader, size_t position) {
    DType exact = reader.difference, lane = reader.lane;
    Code value = read(reader.data, position, exact);
    if (reader.zero_point.dtype) {
        Code zero = read(reader.zero_point, position, exact);
        if (exact == DTYPE_INT64 && is_float(lane) &&
            max(bits_of(reader.data.dtype), bits_of(reader.zero_point.dtype)) == 64) {
            value = code_of((double)(widen(reader.data, value) - widen(reader.zero_point, zero)));
            exact = DTYPE_FP64;
        } else {
            value = binary(OP_SUB, exact, value, zero);
        }
    }
    value = convert(lane, exact, value);
    return reader.scale.dtype ? binary(OP_MUL, lane, value, read(reader.scale, position, lane))
                              : value;
}

__device__ Code read(const GpuReader &reader, size_t position) {
    return reader.scale.dtype || reader.zero_point.dtype ? dequantise(reader, position)
                                                         : read(reader.data, position, reader.lane);
}

__device__ Code read_other(const GpuLink &link, size_t position) {
    DType lane = link.other.lane;
    if (!link.other.data.dtype)
        return convert(lane, DTYPE_FP64, code_of(link.factor));
    Code other = read(link.other, position);
    return link.factor == 1
               ? other
               : binary(OP_MUL, lane, other, convert(lane, DTYPE_FP64, code_of(link.factor)));
}

// Takes a value of the source through the links, and stores it.
__device__ void finish(const GpuMap &map, size_t position, Code value) {
    DType dtype = map.source.lane;
#pragma unroll 1
    for (const GpuLink *link = map.links; link < map.links + map.link_count; link++) {
        DType lane = link->other.lane;
        value = convert(lane, dtype, value);
        if (link->binary) {
            Code other = read_other(*link, position);
            value = binary(link->op, lane, link->swap ? other : value, link->swap ? value : other);
        } else if (link->op != OP_CAST && lane == DTYPE_FP32) {
            value = code_of((float)unary(link->op, __uint_as_float(value)));
        } else if (link->op != OP_CAST) {
            value = code_of(unary(link->op, __longlong_as_double(value)));
        }
        dtype = is_comparison(link->op) ? DTYPE_BOOL : link->result;
        if (!is_comparison(link->op))
            value = convert(dtype, lane, value);
    }
    const GpuRows &out = map.out;
    size_t index = position - map.out_origin;
    if (out.stride != out.columns)
        index += index / out.columns * (out.stride - out.columns);
    store(out.dtype, out.data, index, convert(out.dtype, dtype, value));
}

__global__ void map_values(const __grid_constant__ GpuMap map) {
    FOR_EACH(i, map.count) {
        size_t position = map.first + i;
        finish(map, position, read(map.source, position - map.source_origin));
    }
}

// A row, whose values are seen as (x * prescale - center - offset) * factor, or as
// e^(x - center) * factor.
struct Row {
    const GpuMap &map;
    size_t first;
    bool exponential = false;
    double prescale = 1, center = 0, factor = 1, offset = 0;

    __device__ __noinline__ double at(size_t column) const {
        Code code = read(map.source, first + column);
        double x =
            map.source.lane == DTYPE_FP32 ? __uint_as_float(code) : __longlong_as_double(code);
        return (exponential ? exp(x - center) : x * prescale - center - offset) * factor;
    }
};

enum Reduction { LARGEST, LARGEST_MAGNITUDE, SUM, SUM_OF_SQUARES };

__device__ double combine(Reduction reduction, double a, double b) {
    return reduction < SUM ? fmax(a, b) : a + b;
}

// Every thread of the block gets the result. The order depends on the row's length alone.
__device__ __noinline__ double reduce(const Row &row, Reduction reduction) {
    __shared__ double parts[WARP];
    double result = reduction < SUM ? -INFINITY : 0;
    for (size_t column = threadIdx.x; column < row.map.out.columns; column += blockDim.x) {
        double x = row.at(column);
        x = reduction == LARGEST_MAGNITUDE ? fabs(x) : reduction == SUM_OF_SQUARES ? x * x : x;
        result = combine(reduction, result, x);
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        result = combine(reduction, result, __shfl_xor_sync(ALL_LANES, result, distance));
    if (threadIdx.x % WARP == 0)
        parts[threadIdx.x / WARP] = result;
    __syncthreads();
    result = parts[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        result = combine(reduction, result, parts[warp]);
    __syncthreads();
    return result;
}

__device__ void prepare(Row &row, int op, double epsilon) {
    if (op == OP_SOFTMAX || op == OP_LOG_SOFTMAX) {
        row.center = reduce(row, LARGEST);
        row.exponential = true;
        double sum = reduce(row, SUM);
        row.exponential = op == OP_SOFTMAX;
        (row.exponential ? row.factor : row.offset) = row.exponential ? 1 / sum : log(sum);
        return;
    }
    if (row.map.source.lane == DTYPE_FP64) { // keep the squares within fp64
        double largest = reduce(row, LARGEST_MAGNITUDE);
        row.prescale = largest > 0x1p400 ? 0x1p-600 : largest < 0x1p-400 ? 0x1p600 : 1;
    }
    if (op == OP_L2_NORMALIZE) {
        double length = sqrt(reduce(row, SUM_OF_SQUARES));
        row.factor = length == 0 ? 1 : 1 / length;
        return;
    }
    double count = row.map.out.columns;
    row.center = op == OP_LAYER_NORM ? reduce(row, SUM) / count : 0;
    row.factor = 1 / hypot(sqrt(reduce(row, SUM_OF_SQUARES) / count), sqrt(epsilon) * row.prescale);
}

__global__ void map_rows(const __grid_constant__ GpuMap map) {
    await_earlier_kernels();
    size_t columns = map.out.columns;
    for (size_t done = blockIdx.x * columns; done < map.count; done += gridDim.x * columns) {
        Row row{map, map.first + done};
        prepare(row, map.op, map.epsilon);
        for (size_t column = threadIdx.x; column < columns; column += blockDim.x)
            finish(map, row.first + column,
                   convert(map.source.lane, DTYPE_FP64, code_of(row.at(column))));
    }
}

// How far each entry's values reach below and above 0. Such floats are ordered as their bits are,
// with NaN after them all.
__global__ void measure_reach(const __grid_constant__ GpuScaling scaling, unsigned *reach) {
    FOR_EACH(i, scaling.count) {
        unsigned bits = convert(DTYPE_FP32, scaling.source.lane, read(scaling.source, i));
        size_t side = 2 * locate(scaling.scales, i) + !(bits >> 31);
        unsigned peers = __match_any_sync(__activemask(), side);
        unsigned furthest = __reduce_max_sync(peers, bits & INT32_MAX);
        if (threadIdx.x % WARP + 1 == __ffs(peers))
            atomicMax(reach + side, furthest);
    }
}

__global__ void derive_scales(const __grid_constant__ GpuScaling scaling, const float *reach,
                              double largest) {
    FOR_EACH(i, scaling.entries) {
        float below = reach[2 * i], above = reach[2 * i + 1];
        if (!isfinite(below) || !isfinite(above))
            fail_check(scaling.check);
        float span = scaling.zero_points ? below + above : fmaxf(below, above);
        float scale = (isinf(span) ? (double)below + above : span) / largest;
        scale = scale >= FLT_MIN && scale <= FLT_MAX ? scale : 1;
        ((float *)scaling.scales.data)[i] = scale;
        if (scaling.zero_points)
            store(scaling.target, scaling.zero_points, i,
                  convert(scaling.target, DTYPE_FP32, code_of(rintf(below / scale))));
    }
}

} // namespace

void gpu_map(const GpuMap *map) {
    launch_each(map_values, map->count, *map);
}

void gpu_map_rows(const GpuMap *map) {
    size_t columns = map->out.columns;
    unsigned threads = size_min(round_up(ceil_div(columns, 4), WARP), 2 * THREADS);
    launch(map_rows, map->count / columns, threads, *map);
}

void gpu_fit_scales(const GpuScaling *scaling) {
    void *reach = gpu_alloc_set(size_mul(scaling->entries, 2 * sizeof(float)), 0);
    launch_each(measure_reach, scaling->count, *scaling, (unsigned *)reach);
    launch_each(derive_scales, scaling->entries, *scaling, (const float *)reach,
                dtype_largest(scaling->target));
    gpu_free(reach);
}
