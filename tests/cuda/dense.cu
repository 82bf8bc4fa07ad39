// Sweeps the dense kernels over every pairing of dtypes and over ragged, batched and empty shapes.
// Operands end where their buffers end and their padding is poisoned, so stray reads show.
#include <initializer_list>
#include <vector>

#include "tests/cuda/reference.cuh"

struct Types {
    DType a, b, out;
    bool tf32 = false;
};

struct Case {
    int64_t batch, m, n, k;
    bool share_a = false, share_b = false; // among the batch
    int out_offset = 0;                    // in values
    int finish = 0;                        // which kind, if any
};

static const Types TYPES[] = {
    {DTYPE_FP16, DTYPE_FP16, DTYPE_FP32},       {DTYPE_FP16, DTYPE_FP16, DTYPE_FP16},
    {DTYPE_BF16, DTYPE_BF16, DTYPE_FP32},       {DTYPE_BF16, DTYPE_BF16, DTYPE_BF16},
    {DTYPE_FP32, DTYPE_FP32, DTYPE_FP32, true}, {DTYPE_FP32, DTYPE_FP32, DTYPE_BF16, true},
    {DTYPE_FP32, DTYPE_FP32, DTYPE_FP32},       {DTYPE_FP32, DTYPE_FP32, DTYPE_FP16},
    {DTYPE_INT8, DTYPE_INT8, DTYPE_INT32},      {DTYPE_INT8, DTYPE_UINT8, DTYPE_INT32},
    {DTYPE_UINT8, DTYPE_INT8, DTYPE_INT32},     {DTYPE_UINT8, DTYPE_UINT8, DTYPE_INT32},
    {DTYPE_FP64, DTYPE_FP64, DTYPE_FP64},       {DTYPE_INT64, DTYPE_INT64, DTYPE_INT64},
};

static const Case CASES[] = {
    {0, 3, 3, 3},
    {1, 0, 3, 3},
    {1, 3, 0, 3},
    {2, 5, 7, 0},
    {1, 1, 1, 1},
    {1, 64, 64, 1}, // one term shows whether tf32 is rounded or truncated
    {1, 17, 33, 65},
    {1, 128, 256, 128},
    {1, 129, 257, 1100}, // the ring of slices goes round
    {1, 130, 72, 40, false, false, 1},
    {3, 70, 136, 50},
    {3, 200, 9, 31, true, false},
    {3, 9, 200, 31, false, true},
    {1, 2100, 2056, 70}, // wide tiles in pairs, several to a block, with an idle half
    {70, 100, 301, 20},  // wide tiles, unpaired and unaligned
    {1, 5, 40, 1032},    // small tiles of both sizes
    {1, 250, 392, 72},
    {1, 1000, 1000, 1100}, // mid-sized tiles
    {1, 4000, 760, 700},
    {40, 300, 392, 72}, // groups of warps in turns
};

// For the kernels of every width, at their edges.
static const Case FINISHED[] = {
    {1, 5, 40, 72},      {1, 250, 392, 72},    {1, 130, 72, 1100},     {1, 1000, 1000, 1100},
    {1, 4000, 760, 700}, {1, 4090, 3064, 200}, {1, 16000, 1000, 1100}, // in turns and in pairs
    {1, 100, 760, 3000}, {1, 250, 760, 2000},  {1, 500, 760, 1500}};   // K in 8, 4 and 2 parts

// Enough slices to reuse every stage. The last has small tiles.
static const Case LAPPING[] = {{1, 20, 24, 1201}, {1, 130, 24, 1201}, {1, 20, 24, 1200}};

// Sums of uint8 products pass 2^31.
static const Case WRAPPING = {1, 2, 3, 150000};

struct RandomOperand {
    int64_t stride, all_rows;
    DeviceBuffer buffer;
    DenseOperand operand;

    RandomOperand(DType dtype, int64_t batch, bool shared, int64_t rows, int64_t k, int seed)
        : stride((k / 16 + 1) * 16), all_rows((shared ? 1 : batch) * rows),
          buffer(dtype_bytes(dtype, all_rows ? (all_rows - 1) * stride + k : 0)),
          operand{buffer.data, dtype, stride, shared ? 0 : rows * stride} {
        fill_random(buffer.data, dtype, all_rows, k, stride, seed);
    }
};

static std::vector<uint8_t> download(const DeviceBuffer &buffer, size_t bytes) {
    std::vector<uint8_t> copy(bytes);
    MUST(cudaMemcpy(copy.data(), buffer.data, bytes, cudaMemcpyDeviceToHost));
    return copy;
}

static bool passes(const Types &types, const Case &test, bool portable) {
    constexpr size_t GUARD_BYTES = 256;
    RandomOperand a(types.a, test.batch, test.share_a, test.m, test.k, 1);
    RandomOperand b(types.b, test.batch, test.share_b, test.n, test.k, 2);
    size_t start = GUARD_BYTES + dtype_bytes(types.out, test.out_offset);
    size_t end = start + dtype_bytes(types.out, test.batch * test.m * test.n);
    DeviceBuffer out(end + GUARD_BYTES);
    DenseProduct product = {a.operand, b.operand,  (char *)out.data + start,
                            types.out, test.batch, test.m,
                            test.n,    test.k,     types.tf32,
                            portable};
    RandomOperand bias(test.finish % 2 ? DTYPE_FP32 : types.out, 1, false, 1, test.n, 3);
    RandomOperand other(types.out, 1, false, test.m, test.n, 4);
    const void *biases = bias.buffer.data, *others = other.buffer.data;
    const GpuFinish finishes[] = {
        {},
        {biases, bias.operand.dtype, OP_GELU, nullptr, 0, false},
        {biases, bias.operand.dtype, OP_RELU, others, (size_t)other.stride, false},
        {nullptr, DTYPE_NONE, OP_SILU, others, (size_t)other.stride, true},
        {nullptr, DTYPE_NONE, 0, others, 0, true}};
    product.finish = finishes[test.finish];
    const char *kernel;
    MUST(dense_multiply(product, 0, &kernel));
    unsigned wrong = count_wrong(product, 1 << 20);
    std::vector<uint8_t> first = download(out, end + GUARD_BYTES);
    bool guarded = true;
    for (size_t i = 0; i < GUARD_BYTES; i++)
        guarded &= first[start - 1 - i] == 0xff && first[end + i] == 0xff;
    MUST(dense_multiply(product, 0, &kernel));
    bool repeats = download(out, end + GUARD_BYTES) == first;
    if (wrong == 0 && guarded && repeats)
        return true;
    printf("%s, %s x %s to %s, %ld of %ld x %ld x %ld: %u wrong%s%s\n", kernel, dtype_name(types.a),
           dtype_name(types.b), dtype_name(types.out), test.batch, test.m, test.n, test.k, wrong,
           guarded ? "" : ", wrote outside the result", repeats ? "" : ", differs when repeated");
    return false;
}

static bool refuses(DType b, DType out, int64_t row_stride) {
    DeviceBuffer buffer(64);
    DenseOperand left = {buffer.data, DTYPE_FP16, row_stride, 0}, right = {buffer.data, b, 8, 0};
    DenseProduct product = {left, right, buffer.data, out, 1, 2, 2, 2, false, false};
    const char *kernel;
    if (dense_multiply(product, 0, &kernel) == cudaErrorInvalidValue)
        return true;
    printf("fp16 x %s to %s with a stride of %ld was not refused\n", dtype_name(b), dtype_name(out),
           row_stride);
    return false;
}

// With an argument, runs the few checks that compute-sanitizer's slow racecheck has time for.
int main(int argc, char **) {
    int devices = 0, checks = 0, failures = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        puts("dense kernels: there is no GPU");
        return 1;
    }
    auto count = [&](bool passed) {
        checks++;
        failures += !passed;
    };
    for (bool portable : {true, false}) {
        for (const Types &types : {TYPES[1], TYPES[6], TYPES[8]})
            for (const Case &test : LAPPING)
                count(passes(types, test, portable));
        for (int64_t depth : {1100, 200}) // in parts, and whole
            count(passes(TYPES[1], {1, 1100, 136, depth, false, false, 0, 2}, portable));
        if (argc > 1)
            continue;
        for (const Types &types : {TYPES[1], TYPES[3]})
            for (Case test : FINISHED)
                for (test.finish = 1; test.finish <= 4; test.finish++)
                    count(passes(types, test, portable));
        for (const Types &types : TYPES)
            for (const Case &test : CASES)
                count(passes(types, test, portable));
        count(passes({DTYPE_UINT8, DTYPE_UINT8, DTYPE_INT32}, WRAPPING, portable));
    }
    count(refuses(DTYPE_BF16, DTYPE_FP32, 8));
    count(refuses(DTYPE_FP16, DTYPE_INT32, 8));
    count(refuses(DTYPE_FP16, DTYPE_FP32, 4));
    printf("dense kernels: %d checks, %d failures\n", checks, failures);
    return failures != 0;
}
