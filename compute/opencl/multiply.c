// Intel's instructions take codes only beside rows of bytes, so those need leave to round the rows.
#include "compute/opencl/multiply.h"

#include "compute/base/checked.h"
#include "compute/opencl/faults.h"
#include "compute/opencl/launches.h"
#include "compute/opencl/memory.h"
#include "compute/opencl/variants.h"

// Past so many rows, a tile that is partly empty does better than reading b for every few rows.
enum { MOST_FEW_ROWS = 4 * FEW_ROWS };

// A grid's second and third sizes have this limit on NVIDIA's cards.
enum { MOST_GROUPS = 65535 };

int opencl_best_body;

bool opencl_codes_fuse(const GpuCodes *codes, DType row_dtype) {
    (void)row_dtype;
    return codes_layout(codes).block % CHUNK == 0 && codes->depth <= INT32_MAX;
}

static Specialty specialty_of_codes(const GpuCodes *codes, DType row_dtype, bool may_round_rows) {
    CodesLayout layout = codes_layout(codes);
    int most = !may_round_rows ? BODY_PORTABLE : layout.bits == 8 ? BODY_INTEL : BODY_INTEL_NARROW;
    int body = opencl_best_body < most ? opencl_best_body : most;
    return (Specialty){body, FAMILY_FLOATS, body == BODY_PORTABLE ? row_dtype : DTYPE_NONE,
                       layout.bits, layout.blocks > 1 ? (unsigned)layout.block : 0};
}

void opencl_specialise(const GpuCodes *codes, DType row_dtype, bool may_round_rows) {
    Specialty specialty = specialty_of_codes(codes, row_dtype, may_round_rows);
    variants_request(&specialty);
}

static Specialty specialty_of(const GpuProduct *product) {
    DType dtype = product->a.dtype;
    if (product->codes)
        return specialty_of_codes(product->codes, dtype, product->may_round_rows);
    unsigned bits = dtype_bits(dtype);
    int body = opencl_best_body != BODY_PORTABLE && bits <= 16 ? BODY_INTEL : BODY_PORTABLE;
    if (dtype_is_float(dtype) && bits < 64)
        return (Specialty){body, FAMILY_FLOATS, .row_dtype = dtype};
    return (Specialty){body, .family = bits == 8             ? FAMILY_BYTES
                                       : dtype == DTYPE_FP64 ? FAMILY_DOUBLES
                                                             : FAMILY_LONGS};
}

typedef struct {
    cl_kernel kernel;
    size_t group_size, group_columns, group_rows;
    const char *name;
} Choice;

// Only K decides, and so the order of a sum. Each member gets two turns, where there are that many.
static uint32_t team_size(const ProductLaunch *all, const Specialty *specialty) {
    size_t turns = ceil_div(all->depth, specialty->bits ? CHUNK : 8);
    uint32_t team = TEAM_COLUMNS;
    while (team < TEAMS_SIZE && 4 * team <= turns)
        team *= 2;
    return team;
}

static Choice choose(const Variant *variant, const ProductLaunch *all) {
    const Specialty *specialty = &variant->specialty;
    size_t lanes = cl.traits.matrix_lanes, tile = specialty_tile(specialty);
    size_t team_columns = (size_t)TEAMS_SIZE / all->team * TEAM_COLUMNS;
    const char *intel = specialty->body == BODY_INTEL ? "intel" : "intel_narrow";
    if (specialty->body != BODY_PORTABLE)
        return all->rows <= BAND_ROWS
                   ? (Choice){variant->few_rows, lanes, lanes, BAND_ROWS, intel}
                   : (Choice){variant->tiled, lanes, lanes, TILED_BANDS * BAND_ROWS, intel};
    if (all->rows == 1)
        return (Choice){variant->one_row, TEAMS_SIZE, team_columns, 1, "one_row"};
    return all->rows <= MOST_FEW_ROWS
               ? (Choice){variant->few_rows, TEAMS_SIZE, team_columns, FEW_ROWS, "few_rows"}
               : (Choice){variant->tiled, TILE_SIDE * TILE_SIDE, tile, tile, "tiled"};
}

static ProductLaunch describe(const GpuProduct *product) {
    const GpuFinish *finish = &product->finish;
    ProductLaunch all = {.a_offset = offset_of(product->a.data),
                         .b_offset = offset_of(product->b.data),
                         .out_offset = offset_of(product->out.data),
                         .bias_offset = offset_of(finish->bias),
                         .other_offset = offset_of(finish->other),
                         .a_stride = dtype_bytes(product->a.dtype, product->a.stride),
                         .b_stride = dtype_bytes(product->b.dtype, product->b.stride),
                         .b_step = dtype_bytes(product->b.dtype, product->b_step),
                         .other_stride = finish->other_stride,
                         .rows = product->rows,
                         .columns = product->out.columns,
                         .depth = product->a.columns,
                         .a_dtype = (int)product->a.dtype,
                         .b_dtype = (int)product->b.dtype,
                         .out_dtype = (int)product->out.dtype,
                         .bias_dtype = finish->bias ? (int)finish->bias_dtype : DTYPE_NONE,
                         .activation = finish->activation,
                         .other_op = !finish->other  ? 0
                                     : finish->gates ? OP_MUL
                                                     : OP_ADD};
    if (product->codes) {
        CodesLayout layout = codes_layout(product->codes);
        all.b_stride = layout.column_words * sizeof(uint32_t);
        all.block = (uint32_t)layout.block;
        all.blocks = (uint32_t)layout.blocks;
    }
    return all;
}

// In as many launches as the limit on a grid takes.
static void launch(const Choice *choice, ProductLaunch all, size_t matrices) {
    size_t out_row = dtype_bytes((DType)all.out_dtype, all.columns), rows = all.rows;
    size_t most_rows = MOST_GROUPS * choice->group_rows;
    for (size_t matrix = 0, count; matrix < matrices; matrix += count) {
        count = rows > most_rows ? 1 : size_min(matrices - matrix, MOST_GROUPS);
        for (size_t row = 0; row < rows && !opencl_has_fault(); row += most_rows) {
            ProductLaunch part = all;
            part.rows = size_min(rows - row, most_rows);
            part.a_offset += (matrix * rows + row) * all.a_stride;
            part.b_offset += matrix * all.b_step;
            part.out_offset += (matrix * rows + row) * out_row;
            part.other_offset += dtype_bytes((DType)all.out_dtype, row * all.other_stride);
            size_t group[] = {choice->group_size, 1, 1};
            size_t whole[] = {ceil_div(all.columns, choice->group_columns) * choice->group_size,
                              ceil_div(part.rows, choice->group_rows), count};
            if (opencl_check(cl.SetKernelArg(choice->kernel, 5, sizeof part, &part)))
                opencl_check(cl.EnqueueNDRangeKernel(cl.queue, choice->kernel, 3, NULL, whole,
                                                     group, 0, NULL, NULL));
        }
    }
}

const char *opencl_multiply(const GpuProduct *product) {
    const Variant *variant = variants_find(specialty_of(product));
    if (opencl_has_fault() || !opencl_check(variant ? CL_SUCCESS : CL_INVALID_VALUE) || !variant)
        return "";
    ProductLaunch all = describe(product);
    void *quantised = NULL;
    if (product->codes && variant->specialty.body != BODY_PORTABLE) {
        QuantisedLayout layout;
        quantised = launch_quantise_rows(&product->a, product->rows, &layout);
        all.a_offset = offset_of(quantised);
        all.a_stride = layout.row_bytes;
    }
    all.team = team_size(&all, &variant->specialty);
    Choice choice = choose(variant, &all);
    const void *operands[] = {quantised ? quantised : product->a.data, product->b.data,
                              product->out.data, product->finish.bias, product->finish.other};
    for (cl_uint i = 0; i < COUNT_OF(operands); i++)
        opencl_check(
            cl.SetKernelArg(choice.kernel, i, sizeof(cl_mem), &(cl_mem){heap_of(operands[i])}));
    launch(&choice, all, product->matrices);
    opencl_free(quantised);
    return choice.name;
}
