// Times the few-row and low-bit kernels beside cuBLAS in fp16, and checks both sides' results.
#include <random>

#include "compute/cuda/gemm/codes.cuh"
#include "loadtest/gpu/harness.cuh"

struct Row {
    DType weights;
    int64_t m, n, k;
    int64_t block = 128;
};

static const Row ROWS[] = {
    {DTYPE_FP16, 1, 8192, 8192},       {DTYPE_FP16, 8, 8192, 8192},
    {DTYPE_FP16, 16, 8192, 8192},      {DTYPE_FP16, 32, 8192, 8192},
    {DTYPE_FP16, 64, 8192, 8192},      {DTYPE_FP16, 16, 4096, 4096},
    {DTYPE_FP16, 1, 5000000, 384},     {DTYPE_FP16, 32, 5000000, 384},
    {DTYPE_UINT8, 1, 8192, 8192},      {DTYPE_UINT8, 16, 8192, 8192},
    {DTYPE_UINT4, 1, 8192, 8192},      {DTYPE_UINT4, 16, 8192, 8192},
    {DTYPE_UINT4, 32, 8192, 8192},     {DTYPE_UINT4, 64, 8192, 8192},
    {DTYPE_UINT4, 16, 8192, 8192, 32}, {DTYPE_UINT4, 16, 4096, 4096},
    {DTYPE_UINT2, 1, 8192, 8192},      {DTYPE_UINT2, 16, 8192, 8192},
};

static void fill_multiples(void *data, size_t count, int least, int most, float unit) {
    std::mt19937 generator(most);
    std::uniform_int_distribution<int> pick(least, most);
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(), [&] { return pick(generator) * unit; });
    MUST(cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
}

// Random weights, shuffled and as fp16. The scales have few digits, so that the two are equal.
static void fill_codes(const CodesShape &shape, void *shuffled, void *expanded) {
    const int64_t blocks = (shape.k - 1) / shape.block + 1, count = shape.n * blocks;
    const int64_t bytes = dtype_bytes(shape.dtype, shape.n * shape.k);
    DeviceBuffer codes(bytes), scales(count * sizeof(float)), zero_points(count * sizeof(float));
    fill_random(codes.data, DTYPE_UINT8, 1, bytes, bytes, 2);
    fill_multiples(scales.data, count, 1, 8, 0x1p-8f);
    fill_multiples(zero_points.data, count, 0, dtype_max(shape.dtype), 1);
    const CodesSource source = {codes.data,
                                shape.k,
                                1,
                                {(float *)scales.data, blocks, 1},
                                {(float *)zero_points.data, blocks, 1}};
    MUST(codes_shuffle(shape, source, shuffled, 0));
    MUST(codes_expand(shape, shuffled, 0, shape.n, DTYPE_FP16, expanded, shape.k, 0));
    MUST(cudaDeviceSynchronize());
}

static bool measure(const Row &row) {
    constexpr int64_t SAMPLES = 1 << 16;
    const int64_t m = row.m, n = row.n, k = row.k;
    const bool coded = row.weights != DTYPE_FP16;
    const CodesShape shape = {row.weights, n, k, row.block};
    const size_t weight_bytes = coded ? codes_bytes(shape) : n * k * sizeof(half);
    DeviceBuffer a(m * k * sizeof(half)), b(n * k * sizeof(half)),
        shuffled(coded ? weight_bytes : 0);
    DeviceBuffer our_out(m * n * sizeof(half)), their_out(m * n * sizeof(half));
    DeviceBuffer workspace(skinny_workspace_bytes(m, n, k));
    fill_random(a.data, DTYPE_FP16, m, k, k, 1);
    if (coded)
        fill_codes(shape, shuffled.data, b.data);
    else
        fill_random(b.data, DTYPE_FP16, n, k, k, 2);

    const SkinnyProduct ours = {DTYPE_FP16, a.data, k, DTYPE_FP16, our_out.data,
                                n,          m,      n, k,          workspace.data};
    const DenseOperand left = {a.data, DTYPE_FP16, k, 0}, right = {b.data, DTYPE_FP16, k, 0};
    DenseProduct dense = {left, right, their_out.data, DTYPE_FP16, 1, m, n, k, false, false};
    Cublas cublas(dense);
    const char *kernel;
    const auto multiply = [&] {
        MUST(coded ? codes_multiply(ours, shape, shuffled.data, 0, &kernel)
                   : skinny_multiply(ours, b.data, k, 0, &kernel));
    };
    const std::vector<double> times = time_in_turns({multiply, [&] { cublas.run(); }});
    bool correct = count_wrong(dense, SAMPLES) == 0;
    dense.out = our_out.data;
    correct &= count_wrong(dense, SAMPLES) == 0;

    printf("| %s", dtype_name(row.weights));
    if (coded)
        printf(", blocks of %ld", row.block);
    printf(" | %ld x %ld x %ld | %.1f | %.2f | %.1f | %.2fx%s |\n", m, n, k, times[0],
           1e-6 * weight_bytes / times[0], times[1], times[1] / times[0],
           correct ? "" : ", WRONG RESULTS");
    fflush(stdout);
    return correct;
}

static __global__ void empty_kernel() {
}

int main() {
    print_card();
    puts("| Weights | M x N x K | gemmd, µs | Weights, TB/s | cuBLAS fp16, µs | Speed-up |");
    puts("|---|---|--:|--:|--:|--:|");
    bool correct = true;
    for (const Row &row : ROWS)
        correct &= measure(row);
    printf("\nAn empty kernel takes %.1f µs.\n",
           time_in_turns({[] { empty_kernel<<<1, 1>>>(); }})[0]);
    return !correct;
}
