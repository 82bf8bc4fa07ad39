// Times the OpenCL products with their operands on the device, beside its memory and beside
// CLBlast.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/gpu/device.h"
#include "compute/opencl/memory.h"
#include "compute/tensor/number.h"

enum { ROUNDS = 9, BLOCK = 128, MOST_COPIES = 16, BEYOND_CACHE_BYTES = 256 << 20 };

static const GpuDevice *gpu;

// Random values, which repeat after a prime number of words.
static void *random_block(DType dtype, size_t count) {
    enum { PERIOD = 4 * 1000003 };
    static char values[PERIOD];
    for (size_t i = 0; i < (size_t)PERIOD * 8 / dtype_bits(dtype); i++)
        code_store(dtype, values, i,
                   dtype_is_float(dtype) ? code_from_double(dtype, drand48() - 0.5)
                                         : (uint64_t)lrand48() & dtype_max(dtype));
    size_t bytes = dtype_bytes(dtype, count);
    char *block = gpu->alloc(bytes);
    for (size_t at = 0; block && at < bytes; at += PERIOD)
        gpu->send(block + at, values, size_min(PERIOD, bytes - at));
    return block;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median of the mean of a round's launches, in µs.
static double time_of(void (*launch)(void *context, size_t turn), void *context, size_t turns) {
    double times[ROUNDS + 1];
    for (size_t round = 0; round <= ROUNDS; round++) {
        cl.Finish(cl.queue);
        uint64_t start = clock_now();
        for (size_t turn = 0; turn < turns; turn++)
            launch(context, turn);
        cl.Finish(cl.queue);
        times[round] = (double)(clock_now() - start) / NS_PER_US / (double)turns;
    }
    if (gpu->has_fault()) {
        fprintf(stderr, "the device failed: %s\n", gpu->take_fault().cause);
        exit(EXIT_FAILURE);
    }
    qsort(times + 1, ROUNDS, sizeof *times, by_value);
    return times[1 + ROUNDS / 2];
}

static void copy(void *block, size_t turn) {
    (void)turn;
    cl.EnqueueCopyBuffer(cl.queue, heap_of(block), heap_of(block), offset_of(block),
                         offset_of(block) + BEYOND_CACHE_BYTES, BEYOND_CACHE_BYTES, 0, NULL, NULL);
}

// Launches take turns among copies of b, so that none is found in a cache.
typedef struct {
    GpuProduct product;
    GpuCodes codes;
    void *weights[MOST_COPIES];
    size_t copies, weight_bytes;
    const char *kernel;
} Case;

static void multiply(void *context, size_t turn) {
    Case *all = context;
    all->product.b.data = all->weights[turn % all->copies];
    all->kernel = gpu->multiply(&all->product);
}

static void *create_weights(const Case *all, DType dtype, size_t side) {
    void *values = random_block(dtype, side * side);
    if (!all->product.codes)
        return values;
    void *scales = random_block(DTYPE_FP32, side * side / BLOCK);
    void *shuffled = gpu->shuffle_codes(&all->codes, (GpuStrided){values, {side, 1}},
                                        (GpuStrided){scales, {side / BLOCK, 1}}, (GpuStrided){0});
    gpu->free(values);
    gpu->free(scales);
    return shuffled;
}

static void prepare(Case *all, DType row_dtype, DType dtype, size_t rows, size_t side) {
    bool has_codes = row_dtype != dtype;
    DType sums = dtype == DTYPE_INT8 ? DTYPE_INT32 : row_dtype;
    *all = (Case){{.a = {random_block(row_dtype, rows * side), row_dtype, side, side},
                   .b = {NULL, dtype, side, side},
                   .out = {gpu->alloc(dtype_bytes(sums, rows * side)), sums, side, side},
                   .matrices = 1,
                   .rows = rows,
                   .codes = has_codes ? &all->codes : NULL,
                   .may_round_rows = true},
                  {dtype, side, side, BLOCK},
                  .weight_bytes = dtype_bytes(dtype, side * side) +
                                  has_codes * side * side / BLOCK * 2 * sizeof(float)};
    all->copies = size_min(ceil_div(BEYOND_CACHE_BYTES, all->weight_bytes), MOST_COPIES);
    for (size_t i = 0; i < all->copies; i++)
        all->weights[i] = create_weights(all, dtype, side);
    if (has_codes)
        gpu->specialise(&all->codes, row_dtype, true);
    gpu->settle();
}

// CLBlast's constants for rows first, and for an operand as it is and transposed.
enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };
static int (*sgemm)(int, int, int, size_t, size_t, size_t, float, cl_mem, size_t, size_t, cl_mem,
                    size_t, size_t, float, cl_mem, size_t, size_t, cl_command_queue *, cl_event *);

static void multiply_by_clblast(void *context, size_t turn) {
    const Case *all = context;
    const void *a = all->product.a.data, *b = all->weights[turn % all->copies];
    const void *out = all->product.out.data;
    size_t side = all->product.a.columns;
    if (sgemm(ROW_MAJOR, AS_IT_IS, TRANSPOSED, all->product.rows, side, side, 1, heap_of(a),
              offset_of(a) / sizeof(float), side, heap_of(b), offset_of(b) / sizeof(float), side, 0,
              heap_of(out), offset_of(out) / sizeof(float), side, &cl.queue, NULL))
        exit(EXIT_FAILURE);
}

static void add_row(DType row_dtype, DType dtype, size_t rows, size_t side, double bytes_per_us) {
    Case all;
    prepare(&all, row_dtype, dtype, rows, side);
    size_t turns = rows < side ? 4 * MOST_COPIES : 2;
    double us = time_of(multiply, &all, turns);
    printf("| %s x %s | %zu x %zu x %zu | `%s` | %.1f | %.1f | ", dtype_name(row_dtype),
           dtype_name(dtype), rows, side, side, all.kernel, us,
           2e-6 * (double)(rows * side * side) / us);
    if (rows < side)
        printf("%.0f%% of the bandwidth", 100 * (double)all.weight_bytes / us / bytes_per_us);
    else if (dtype == DTYPE_FP32 && sgemm)
        printf("%.2fx CLBlast", time_of(multiply_by_clblast, &all, turns) / us);
    puts(" |");
    gpu->free(all.product.a.data);
    gpu->free(all.product.out.data);
    for (size_t i = 0; i < all.copies; i++)
        gpu->free(all.weights[i]);
}

int main(int count, char **arguments) {
    static const DType WEIGHTS[] = {DTYPE_FP16, DTYPE_UINT8, DTYPE_UINT4, DTYPE_UINT2};
    size_t side = count > 1 ? round_up(strtoul(arguments[1], NULL, 10), 2 * BLOCK) : 8192;
    const char *absence;
    if (!(gpu = opencl_open(getenv("GEMMD_OPENCL_DEVICE"), &absence))) {
        fprintf(stderr, "%s\n", absence);
        return EXIT_FAILURE;
    }
    void *clblast = dlopen("libclblast.so.1", RTLD_NOW);
    *(void **)&sgemm = clblast ? dlsym(clblast, "CLBlastSgemm") : NULL;
    void *block = random_block(DTYPE_FP32, (size_t)2 * BEYOND_CACHE_BYTES / sizeof(float));
    double bytes_per_us = 2.0 * BEYOND_CACHE_BYTES / time_of(copy, block, 4);
    gpu->free(block);
    printf("\n%s. A copy moves %.0f GB/s, read and written. %s%s\n\n", gpu->description,
           bytes_per_us / 1e3, sgemm ? "" : "SKIPPED: CLBlast. ", gpu->warning);
    puts("| Dtypes | M x N x K | Kernel | µs | Top/s | Beside |\n|---|---|---|--:|--:|---|");
    for (size_t rows = 1; rows <= 16; rows *= 4)
        for (size_t i = 0; i < COUNT_OF(WEIGHTS); i++)
            add_row(DTYPE_FP16, WEIGHTS[i], rows, side, bytes_per_us);
    for (const DType *dtype = (const DType[]){DTYPE_FP32, DTYPE_FP16, DTYPE_INT8, 0}; *dtype;
         dtype++)
        add_row(*dtype, *dtype, side / 2, side / 2, bytes_per_us);
    add_row(DTYPE_FP16, DTYPE_UINT2, side / 2, side / 2, bytes_per_us);
    return EXIT_SUCCESS;
}
