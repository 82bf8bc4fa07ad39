// Hands each product to the family of kernels in gemm/ that suits its shape.
#include "compute/cuda/gemm/codes.cuh"
#include "compute/cuda/gemm/dense.cuh"
#include "compute/cuda/number.cuh"

namespace {

CodesShape shape_of(const GpuCodes &codes) {
    return {codes.dtype, (int64_t)codes.columns, (int64_t)codes.depth, (int64_t)codes.block};
}

CodesParameter parameter_of(GpuStrided given) {
    return {(const float *)given.data, (int64_t)given.strides[0], (int64_t)given.strides[1]};
}

char *row_of(const GpuRows &rows, size_t row) {
    return (char *)rows.data + dtype_bytes(rows.dtype, row * rows.stride);
}

// As many rows as the skinny kernels take, from `first` on.
void multiply_few(const GpuProduct &product, size_t first, const char **kernel) {
    SkinnyProduct few = {};
    few.finish = product.finish;
    if (few.finish.other)
        few.finish.other = (const uint16_t *)few.finish.other + first * few.finish.other_stride;
    few.dtype = product.a.dtype;
    few.a = row_of(product.a, first);
    few.a_stride = product.a.stride;
    few.out_dtype = product.out.dtype;
    few.out = row_of(product.out, first);
    few.out_stride = few.n = product.out.columns;
    few.m = size_min(product.rows - first, SKINNY_MAX_ROWS);
    few.k = product.a.columns;
    size_t bytes = skinny_workspace_bytes(few.m, few.n, few.k);
    few.workspace = bytes ? gpu_alloc(bytes) : nullptr;
    const GpuRows &b = product.b;
    if (!gpu_has_fault())
        gpu_check(product.codes
                      ? codes_multiply(few, shape_of(*product.codes), b.data, gpu_stream(), kernel)
                      : skinny_multiply(few, b.data, b.stride, gpu_stream(), kernel));
    gpu_free(few.workspace);
}

DenseProduct as_dense(const GpuProduct &product) {
    const GpuRows &a = product.a, &b = product.b;
    DenseProduct dense = {};
    dense.a = {a.data, a.dtype, (int64_t)a.stride, (int64_t)(product.rows * a.stride)};
    dense.b = {b.data, b.dtype, (int64_t)b.stride, (int64_t)product.b_step};
    dense.out = product.out.data;
    dense.out_dtype = product.out.dtype;
    dense.batch = product.matrices;
    dense.m = product.rows;
    dense.n = product.out.columns;
    dense.k = a.columns;
    dense.tf32 = product.tf32;
    dense.finish = product.finish;
    return dense;
}

// A warp for each row.
__global__ void sum_rows(GpuRows rows, size_t count, int64_t *sums) {
    FOR_EACH(thread, count * WARP) {
        const uint8_t *row = (const uint8_t *)rows.data + thread / WARP * rows.stride;
        int sum = 0;
        for (size_t k = thread % WARP; k < rows.columns; k += WARP)
            sum += rows.dtype == DTYPE_INT8 ? (int8_t)row[k] : row[k];
        sum = __reduce_add_sync(ALL_LANES, sum);
        if (thread % WARP == 0)
            sums[thread / WARP] = sum;
    }
}

} // namespace

const char *gpu_multiply(const GpuProduct *product) {
    const char *kernel = "";
    DenseProduct dense = as_dense(*product);
    bool is_skinny = dtype_bits(product->a.dtype) == 16 && product->matrices == 1 &&
                     product->rows <= SKINNY_MAX_ROWS && !dense_is_small(dense);
    if (product->codes || is_skinny)
        for (size_t first = 0; first < product->rows; first += SKINNY_MAX_ROWS)
            multiply_few(*product, first, &kernel);
    else if (!gpu_has_fault())
        gpu_check(dense_multiply(dense, gpu_stream(), &kernel));
    return kernel;
}

void *gpu_shuffle_codes(const GpuCodes *codes, GpuStrided values, GpuStrided scales,
                        GpuStrided zero_points) {
    CodesSource source = {values.data, (int64_t)values.strides[0], (int64_t)values.strides[1],
                          parameter_of(scales), parameter_of(zero_points)};
    void *shuffled = gpu_alloc(codes_bytes(shape_of(*codes)));
    if (shuffled)
        gpu_check(codes_shuffle(shape_of(*codes), source, shuffled, gpu_stream()));
    return shuffled;
}

bool gpu_codes_fuse(const GpuCodes *codes, DType row_dtype) {
    return row_dtype != DTYPE_FP32 && codes_can_multiply(shape_of(*codes));
}

void gpu_expand_codes(const GpuCodes *codes, const void *shuffled, const GpuRows *out) {
    if (!gpu_has_fault())
        gpu_check(codes_expand(shape_of(*codes), shuffled, 0, codes->columns, out->dtype, out->data,
                               out->stride, gpu_stream()));
}

void gpu_sum_rows(const GpuRowSums *all) {
    launch_each(sum_rows, all->count * WARP, all->rows, all->count, all->sums);
}
