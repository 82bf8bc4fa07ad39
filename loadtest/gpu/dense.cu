// Times the dense kernels beside cuBLAS, and checks both sides' results.
#include "loadtest/gpu/harness.cuh"

struct Row {
    DType dtype, out_dtype;
    int64_t m, n, k;
    bool tf32 = false, portable = false;
};

static const Row ROWS[] = {
    {DTYPE_FP16, DTYPE_FP16, 4096, 4096, 4096},
    {DTYPE_BF16, DTYPE_BF16, 4096, 4096, 4096},
    {DTYPE_INT8, DTYPE_INT32, 4096, 4096, 4096},
    {DTYPE_FP16, DTYPE_FP16, 8192, 8192, 8192},
    {DTYPE_BF16, DTYPE_BF16, 8192, 8192, 8192},
    {DTYPE_INT8, DTYPE_INT32, 8192, 8192, 8192},
    {DTYPE_FP16, DTYPE_FP16, 1024, 1024, 1024},
    {DTYPE_FP16, DTYPE_FP16, 128, 8192, 8192},
    {DTYPE_FP16, DTYPE_FP32, 3000, 5000, 1000},
    {DTYPE_FP16, DTYPE_FP16, 3000, 5001, 1000},
    {DTYPE_FP32, DTYPE_FP32, 4096, 4096, 4096, true},
    {DTYPE_FP32, DTYPE_FP32, 4096, 4096, 4096},
    {DTYPE_FP32, DTYPE_FP32, 16, 8192, 8192},
    {DTYPE_FP64, DTYPE_FP64, 4096, 4096, 4096},
    {DTYPE_FP16, DTYPE_FP16, 4096, 4096, 4096, false, true},
    {DTYPE_INT8, DTYPE_INT32, 4096, 4096, 4096, false, true},
};

static bool measure(const Row &row) {
    constexpr int64_t SAMPLES = 1 << 16;
    size_t out_bytes = dtype_bytes(row.out_dtype, row.m * row.n);
    DeviceBuffer a(dtype_bytes(row.dtype, row.m * row.k)), b(dtype_bytes(row.dtype, row.n * row.k));
    DeviceBuffer our_out(out_bytes), their_out(out_bytes);
    fill_random(a.data, row.dtype, row.m, row.k, row.k, 1);
    fill_random(b.data, row.dtype, row.n, row.k, row.k, 2);
    DenseOperand left = {a.data, row.dtype, row.k, 0}, right = {b.data, row.dtype, row.k, 0};
    DenseProduct ours = {left,  right, our_out.data, row.out_dtype, 1,
                         row.m, row.n, row.k,        row.tf32,      row.portable};
    DenseProduct theirs = ours;
    theirs.out = their_out.data;

    Cublas cublas(theirs);
    const char *kernel;
    std::vector<double> times =
        time_in_turns({[&] { MUST(dense_multiply(ours, 0, &kernel)); }, [&] { cublas.run(); }});
    bool correct = count_wrong(ours, SAMPLES) == 0 && count_wrong(theirs, SAMPLES) == 0;
    printf("| %s to %s | %ld x %ld x %ld | `%s` | %.1f | %.0f | %.1f | %.2fx%s |\n",
           dtype_name(row.dtype), dtype_name(row.out_dtype), row.m, row.n, row.k, kernel, times[0],
           2e-6 * row.m * row.n * row.k / times[0], times[1], times[1] / times[0],
           correct ? "" : ", WRONG RESULTS");
    fflush(stdout);
    return correct;
}

int main() {
    print_card();
    puts("| Dtypes | M x N x K | Kernel | gemmd, µs | Top/s | cuBLAS, µs | Speed-up |");
    puts("|---|---|---|--:|--:|--:|--:|");
    bool correct = true;
    for (const Row &row : ROWS)
        correct &= measure(row);
    return !correct;
}
