// The kernels of compute/gpu/primitives.h, attention aside. Each reads and writes any dtype.
#include "compute/cuda/arithmetic.cuh"
#include "compute/cuda/checks.cuh"

extern "C" {
#include "compute/gpu/estimators.h"
}

namespace {

__device__ void put(const GpuArray &out, size_t index, DType dtype, Code value) {
    store(out.dtype, out.data, index, convert(out.dtype, dtype, value));
}

__device__ void copy_entry(const GpuArray &out, size_t index, const GpuView &view, size_t entry) {
    put(out, index, view.dtype, load(view.dtype, view.data, entry));
}

__global__ void select_values(const __grid_constant__ GpuSelection all) {
    FOR_EACH(i, all.out.count) {
        const GpuView &chosen = read(all.condition, i, DTYPE_BOOL) ? all.if_true : all.if_false;
        copy_entry(all.out, i, chosen, locate(chosen, i));
    }
}

__global__ void count_up(GpuArray out) {
    FOR_EACH(i, out.count) {
        put(out, i, DTYPE_INT64, i);
    }
}

__global__ void write_numbers(const __grid_constant__ GpuNumbers some) {
    FOR_EACH(i, min(some.out.count - some.first, (size_t)MAX_GPU_NUMBERS)) {
        put(some.out, some.first + i, DTYPE_INT64, some.at[i]);
    }
}

__global__ void place_values(const __grid_constant__ GpuPlacing all) {
    FOR_EACH(i, all.count) {
        copy_entry(all.out, locate(all.places, i), all.values, locate(all.values, i));
    }
}

__device__ bool find_place(const GpuIndices &indices, size_t position, size_t *place) {
    return resolve_index(read(indices.view, position, DTYPE_INT64), is_signed(indices.view.dtype),
                         position, indices.limit, indices.check, place);
}

__global__ void gather_values(const __grid_constant__ GpuGather all) {
    FOR_EACH(i, all.out.count) {
        size_t place;
        if (find_place(all.indices, i, &place))
            copy_entry(all.out, i, all.data, locate(all.data, i) + place * all.stride);
    }
}

__device__ void update(const GpuScatter &all, size_t position, size_t place) {
    const GpuArray &out = all.out;
    if (all.op == OP_CAST) {
        copy_entry(out, place, all.updates, locate(all.updates, position));
        return;
    }
    Code old = convert(all.lane, out.dtype, load(out.dtype, out.data, place));
    put(out, place, all.lane, binary(all.op, all.lane, old, read(all.updates, position, all.lane)));
}

// Updates may meet in one place, and must then keep their order. So each warp owns some places,
// looks through all the updates, and makes its own one at a time.
__global__ void scatter_values(const __grid_constant__ GpuScatter all) {
    await_earlier_kernels();
    for (size_t first = 0; first < all.count; first += WARP) {
        size_t position = first + threadIdx.x, place;
        bool is_own = position < all.count && find_place(all.places, position, &place) &&
                      place % gridDim.x == blockIdx.x;
        for (unsigned turns = __ballot_sync(ALL_LANES, is_own); turns; turns &= turns - 1) {
            if (threadIdx.x + 1 == __ffs(turns))
                update(all, position, place);
            __syncwarp();
        }
    }
}

// The values that make one total.
struct Cell {
    size_t first, length;

    __device__ Cell(const GpuReduction &all, size_t index) {
        size_t outer = index / all.inner;
        size_t start = all.offsets ? all.offsets[outer] : outer * all.length;
        first = start * all.inner + index % all.inner;
        length = all.offsets ? all.offsets[outer + 1] - start : all.length;
    }
};

struct Total {
    Code value;
    size_t place; // for an arg op
};

// For an arg op NaN beats every number, as in numpy, and the first of equals wins.
__device__ Total merge(const GpuReduction &all, Total a, Total b) {
    if (all.op == OP_ADD || all.op == OP_MEAN)
        if (all.lane == DTYPE_FP64)
            return {code_of(__longlong_as_double(a.value) + __longlong_as_double(b.value)), 0};
    if (all.op != OP_ARG_MIN && all.op != OP_ARG_MAX)
        return {binary(all.op == OP_MEAN ? OP_ADD : all.op, all.lane, a.value, b.value), 0};
    Total early = a.place < b.place ? a : b, late = a.place < b.place ? b : a;
    bool is_better =
        binary(all.op == OP_ARG_MIN ? OP_LT : OP_GT, all.lane, late.value, early.value);
    bool is_first_nan = binary(OP_NE, all.lane, late.value, late.value) &&
                        binary(OP_EQ, all.lane, early.value, early.value);
    return is_better || is_first_nan ? late : early;
}

// Of every `step`-th value of the cell, from `first` on.
__device__ Total total_of(const GpuReduction &all, const Cell &cell, size_t first, size_t step) {
    const GpuView &source = all.source;
    if (all.op == OP_ADD && source.dtype == DTYPE_FP32 && source.axis_count == 1) { // as in pooling
        const float *values = (const float *)source.data + locate(source, cell.first);
        size_t stride = all.inner * source.axes[0].stride;
        double sum = 0;
#pragma unroll 8
        for (size_t at = first; at < cell.length; at += step)
            sum += values[at * stride];
        return {code_of(sum), 0};
    }
    Total total = {all.identity, SIZE_MAX};
    for (size_t at = first; at < cell.length; at += step)
        total = merge(all, total, {read(source, cell.first + at * all.inner, all.lane), at});
    return total;
}

// A team of threads makes each total. Neighbouring threads read neighbouring values.
__global__ void __launch_bounds__(THREADS)
    reduce_cells(const __grid_constant__ GpuReduction all, unsigned team) {
    __shared__ Total totals[THREADS];
    await_earlier_kernels();
    unsigned teams = THREADS / team, apart = all.inner > 1 ? teams : 1;
    unsigned member = threadIdx.x / apart % team;
    unsigned own = all.inner > 1 ? threadIdx.x % teams : threadIdx.x / team;
    for (size_t first = (size_t)blockIdx.x * teams; first < all.out.count;
         first += (size_t)gridDim.x * teams) {
        size_t index = first + own;
        Cell cell(all, min(index, all.out.count - 1));
        Total total = total_of(all, cell, member, team);
        for (unsigned half = team / 2; half > 0; half /= 2) {
            totals[threadIdx.x] = total;
            __syncthreads();
            if (member < half)
                total = merge(all, total, totals[threadIdx.x + half * apart]);
            __syncthreads();
        }
        if (member > 0 || index >= all.out.count)
            continue;
        if (all.op == OP_MEAN)
            total.value =
                binary(OP_DIV, all.lane, total.value, convert(all.lane, DTYPE_UINT64, cell.length));
        if (all.op == OP_ARG_MIN || all.op == OP_ARG_MAX)
            put(all.out, index, DTYPE_INT64, total.place);
        else
            put(all.out, index, all.lane, total.value);
    }
}

// A warp for each line.
__global__ void scan_cells(const __grid_constant__ GpuReduction all) {
    FOR_EACH(thread, all.outer * all.inner * WARP) {
        Cell cell(all, thread / WARP);
        unsigned lane = thread % WARP;
        Code before = all.identity;
        for (size_t first = 0; first < cell.length; first += WARP) {
            size_t position = cell.first + (first + lane) * all.inner;
            bool exists = first + lane < cell.length;
            Code sum = exists ? read(all.source, position, all.lane) : all.identity;
            for (unsigned distance = 1; distance < WARP; distance *= 2) {
                Code earlier = __shfl_up_sync(ALL_LANES, sum, distance);
                sum = binary(OP_ADD, all.lane, lane >= distance ? earlier : all.identity, sum);
            }
            sum = binary(OP_ADD, all.lane, before, sum);
            if (exists)
                put(all.out, position, all.lane, sum);
            before = __shfl_sync(ALL_LANES, sum, WARP - 1);
        }
    }
}

__global__ void walk_trees(const __grid_constant__ GpuTrees all) {
    FOR_EACH(i, all.rows * all.forest.grove_count) {
        walk_grove(&all, i % all.rows, i / all.rows);
    }
}

__global__ void couple_rows(const __grid_constant__ GpuCoupling all) {
    FOR_EACH(row, all.rows) {
        couple_row(&all, row);
    }
}

} // namespace

void gpu_select(const GpuSelection *all) {
    launch_each(select_values, all->out.count, *all);
}

void gpu_count(const GpuArray *out) {
    launch_each(count_up, out->count, *out);
}

void gpu_write_numbers(const GpuNumbers *some) {
    launch(write_numbers, 1, MAX_GPU_NUMBERS, *some);
}

void gpu_place(const GpuPlacing *all) {
    launch_each(place_values, all->count, *all);
}

void gpu_gather(const GpuGather *all) {
    launch_each(gather_values, all->out.count, *all);
}

void gpu_scatter(const GpuScatter *all) {
    constexpr size_t MOST_WARPS = 1021; // a prime, so that evenly spaced places spread over them
    launch(scatter_values, size_min(all->count, MOST_WARPS), WARP, *all);
}

void gpu_walk_trees(const GpuTrees *all) {
    launch_each(walk_trees, all->rows * all->forest.grove_count, *all);
}

void gpu_couple(const GpuCoupling *all) {
    launch_each(couple_rows, all->rows, *all);
}

void gpu_reduce(const GpuReduction *reduction) {
    constexpr size_t VALUES_EACH = 4, ENOUGH_THREADS = 1 << 18;
    unsigned team = 1;
    while (team < THREADS && team * VALUES_EACH < reduction->length &&
           (team * reduction->out.count < ENOUGH_THREADS || (reduction->inner == 1 && team < WARP)))
        team *= 2;
    launch(reduce_cells, ceil_div(reduction->out.count, THREADS / team), THREADS, *reduction, team);
}

void gpu_scan(const GpuReduction *reduction) {
    launch_each(scan_cells, reduction->outer * reduction->inner * WARP, *reduction);
}
