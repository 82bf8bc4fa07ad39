// Checks the few-row and low-bit kernels against the host, across the edges of their tiles.
// Inputs are small whole numbers and scales are powers of two, so every sum is exact in any order.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "compute/cuda/gemm/codes.cuh"
#include "tests/cuda/reference.cuh"

namespace {

using Floats = std::vector<float>;

struct Size {
    int64_t m, n, k;
};

struct Format {
    DType dtype;
    int bits;
    bool is_signed;
};

constexpr Size SIZES[] = {
    {0, 5, 8},      {3, 0, 8},      {3, 5, 0},      {1, 1, 1},      {2, 17, 31},     {8, 64, 128},
    {9, 65, 129},   {16, 130, 384}, {17, 63, 1001}, {32, 129, 250}, {33, 200, 523},  {64, 70, 2050},
    {1, 9, 9001},   {5, 20011, 40}, {30, 9001, 9},  {50, 8999, 20}, {13, 100, 4133}, {1, 70, 1024},
    {12, 64, 2112}, {32, 3, 4992},  {47, 130, 1088}};
constexpr Format FORMATS[] = {{DTYPE_INT8, 8, true}, {DTYPE_UINT8, 8, false},
                              {DTYPE_INT4, 4, true}, {DTYPE_UINT4, 4, false},
                              {DTYPE_INT2, 2, true}, {DTYPE_UINT2, 2, false}};
constexpr int64_t BLOCKS[] = {16, 32, 96, 128, 256, INT64_MAX};
constexpr DType OUT_DTYPES[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16};

std::mt19937 generator(1);
int checks, failures;

int pick(int least, int most) {
    return least + generator() % (most - least + 1);
}

struct Buffer : DeviceBuffer {
    size_t size;

    explicit Buffer(size_t bytes) : DeviceBuffer(bytes), size(bytes) {
    }
    template <typename T> Buffer(const std::vector<T> &values) : Buffer(values.size() * sizeof(T)) {
        MUST(cudaMemcpy(data, values.data(), size, cudaMemcpyHostToDevice));
    }
};

// Rows of `width` values in `dtype`, with NaN from there to the stride.
std::vector<uint8_t> encode(const Floats &values, DType dtype, int64_t rows, int64_t width,
                            int64_t stride) {
    const size_t size = dtype == DTYPE_FP32 ? 4 : 2;
    std::vector<uint8_t> bytes(rows * stride * size, 0xff);
    for (int64_t i = 0; i < rows * width; i++) {
        const auto put = [&](auto value) {
            memcpy(&bytes[(i / width * stride + i % width) * size], &value, sizeof value);
        };
        if (dtype == DTYPE_FP32)
            put(values[i]);
        else if (dtype == DTYPE_FP16)
            put(__float2half_rn(values[i]));
        else
            put(__float2bfloat16_rn(values[i]));
    }
    return bytes;
}

void expect(const Buffer &out, const std::vector<uint8_t> &expected, const char *what, Size size) {
    std::vector<uint8_t> actual(out.size);
    MUST(cudaMemcpy(actual.data(), out.data, out.size, cudaMemcpyDeviceToHost));
    checks++;
    if (actual == expected)
        return;
    failures++;
    printf("check %d: %s is wrong at %ld x %ld x %ld\n", checks, what, size.m, size.n, size.k);
}

Floats whole_numbers(int64_t count, int least, int most) {
    Floats values(count);
    std::generate(values.begin(), values.end(), [&] { return pick(least, most); });
    return values;
}

int64_t padded(int64_t k) {
    return (k + 7) / 8 * 8 + 8 * pick(0, 1);
}

template <typename Multiply>
void check_product(Size size, DType dtype, const Floats &weights, Multiply multiply) {
    const auto [m, n, k] = size;
    const Floats a = whole_numbers(m * k, -3, 3);
    Floats expected(m * n);
    for (int64_t i = 0; i < m * n; i++)
        for (int64_t depth = 0; depth < k; depth++)
            expected[i] += a[i / n * k + depth] * weights[i % n * k + depth];

    const DType out_dtype = OUT_DTYPES[pick(0, 2)];
    const int64_t a_stride = padded(k), out_stride = n + pick(0, 3);
    const auto bytes = encode(expected, out_dtype, m, n, out_stride);
    const Buffer input(encode(a, dtype, m, k, a_stride)), out(bytes.size());
    const Buffer workspace(skinny_workspace_bytes(m, n, k));
    const char *kernel = nullptr;
    MUST(multiply(
        {dtype, input.data, a_stride, out_dtype, out.data, out_stride, m, n, k, workspace.data},
        &kernel));
    expect(out, bytes, kernel, size);
}

void check_floats(Size size, DType dtype) {
    const Floats weights = whole_numbers(size.n * size.k, -100, 100);
    const int64_t stride = padded(size.k);
    const Buffer b(encode(weights, dtype, size.n, size.k, stride));
    check_product(size, dtype, weights, [&](const SkinnyProduct &product, const char **kernel) {
        return skinny_multiply(product, b.data, stride, nullptr, kernel);
    });
}

void check_expansion(const CodesShape &shape, const Buffer &shuffled, const Floats &weights) {
    const int64_t first = shape.n / 3, count = shape.n - first, stride = padded(shape.k);
    Floats expected(count * stride);
    for (int64_t i = 0; i < count; i++)
        std::copy_n(weights.begin() + (first + i) * shape.k, shape.k,
                    expected.begin() + i * stride);
    const DType dtype = OUT_DTYPES[pick(0, 2)];
    const auto bytes = encode(expected, dtype, count, stride, stride);
    const Buffer out(bytes.size());
    MUST(codes_expand(shape, shuffled.data, first, count, dtype, out.data, stride, nullptr));
    expect(out, bytes, "the expansion", {0, shape.n, shape.k});
}

void check_codes(Size size, Format format, int64_t block) {
    const int64_t n = size.n, k = size.k, blocks = k == 0 ? 0 : (k - 1) / block + 1;
    const int mask = (1 << format.bits) - 1, least = format.is_signed ? -(mask + 1) / 2 : 0;
    const bool has_zero_points = pick(0, 3) != 0, k_major = pick(0, 1);
    const Floats zero_points =
        has_zero_points ? whole_numbers(n * blocks, least, least + mask) : Floats(n * blocks);
    // Some columns have scales far outside the range of fp16.
    Floats scales(n * blocks), weights(n * k);
    for (int64_t i = 0; i < n * blocks; i++)
        scales[i] = std::ldexp(1.0f, (i / blocks % 3 - 1) * 40 + pick(0, 2));

    std::vector<uint8_t> codes((n * k * format.bits + 7) / 8);
    for (int64_t i = 0; i < n * k; i++) {
        const int code = pick(least, least + mask);
        const int64_t bit = (k_major ? i : i % k * n + i / k) * format.bits;
        const int64_t entry = i / k * blocks + i % k / block;
        codes[bit / 8] |= (code & mask) << bit % 8;
        weights[i] = (code - zero_points[entry]) * scales[entry];
    }

    const CodesShape shape = {format.dtype, n, k, block};
    const Buffer packed(codes), scale(scales), zero(zero_points), shuffled(codes_bytes(shape));
    const CodesSource source = {
        packed.data,
        k_major ? k : 1,
        k_major ? 1 : n,
        {static_cast<const float *>(scale.data), blocks, 1},
        {has_zero_points ? static_cast<const float *>(zero.data) : nullptr, blocks, 1}};
    MUST(codes_shuffle(shape, source, shuffled.data, nullptr));
    check_expansion(shape, shuffled, weights);
    if (block % 32 != 0 && !codes_can_multiply(shape))
        return;
    for (const DType dtype : {DTYPE_FP16, DTYPE_BF16})
        check_product(size, dtype, weights, [&](const SkinnyProduct &product, const char **kernel) {
            return codes_multiply(product, shape, shuffled.data, nullptr, kernel);
        });
}

} // namespace

void check_all() {
    for (const Size size : SIZES) {
        check_floats(size, DTYPE_FP16);
        check_floats(size, DTYPE_BF16);
        for (const Format format : FORMATS)
            for (const int64_t block : BLOCKS)
                check_codes(size, format, block);
    }
    // Columns enough that K stays whole, and every stage is used several times.
    check_floats({9, 4300, 1100}, DTYPE_FP16);
    check_codes({9, 4300, 4160}, FORMATS[3], 128);
    // So many columns that the warps of a block take different ones.
    check_codes({2, 600001, 130}, FORMATS[3], 128);
}

// Each kernel with several stages and a split K, as racecheck is too slow for the whole sweep.
void check_few() {
    for (const Size size : {Size{1, 70, 1024}, Size{33, 70, 2112}}) {
        check_floats(size, DTYPE_FP16);
        for (const Format format : {FORMATS[1], FORMATS[3], FORMATS[5]})
            for (const int64_t block : {32, 128})
                check_codes(size, format, block);
    }
}

int main(int argc, char **) {
    if (argc > 1)
        check_few();
    else
        check_all();
    printf("%d checks, %d failures\n", checks, failures);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
