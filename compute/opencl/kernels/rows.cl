// The quick kernels of compute/gpu/rows.h, in fp32.
static size_t row_start(const global GpuMatrix *matrix, uint row) {
    uint outer = row / matrix->extents[0];
    return row % matrix->extents[0] * matrix->strides[0] +
           outer % matrix->extents[1] * matrix->strides[1] +
           outer / matrix->extents[1] * matrix->strides[2];
}

typedef struct {
    float at[ROW_RUN];
} Run;

#define EACH_OF_RUN(index) UNROLLED for (int index = 0; index < ROW_RUN; index++)

INLINE Run load_run(Memory memory, const global GpuMatrix *matrix, size_t start, uint column) {
    const global void *data = reach(memory, matrix->data);
    Run run;
    EACH_OF_RUN(i)
        run.at[i] = load_float(matrix->dtype, data, start + (matrix->is_column ? 0 : column + i));
    return run;
}

static float apply(int op, float a, float b) {
    switch (op) {
        ARITHMETIC_OPS(BINARY_CASE)
    case OP_CAST: return a;
    default: return activate(op, a);
    }
}

INLINE float round_to(DType dtype, float value) {
    if (dtype != DTYPE_FP16)
        return dtype == DTYPE_BF16 ? as_float((uint)to_bf16(value) << 16) : value;
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}

static void finish_run(Memory memory, const global GpuRowMap *map, uint row, uint column, Run run) {
    const global GpuTerms *terms = &map->terms;
    for (const global GpuTerm *term = terms->at; term < terms->at + terms->count; term++) {
        const global GpuMatrix *matrix = &term->other;
        Run other;
        EACH_OF_RUN(i)
            other.at[i] = term->number;
        if (matrix->data)
            other = load_run(memory, matrix, row_start(matrix, terms->first_row + row), column);
        EACH_OF_RUN(i)
            run.at[i] = round_to(term->result, apply(term->op, term->swap ? other.at[i] : run.at[i],
                                                     term->swap ? run.at[i] : other.at[i]));
    }
    EACH_OF_RUN(i)
        store_float(map->out_dtype, reach(memory, map->out), row * map->out_stride + column + i,
                    run.at[i]);
}

KERNEL(move_rows, GpuRowMap)
    END_IF_ALL_WAS_WELL(all->check)
    const uint runs = all->columns / ROW_RUN;
    FOR_EACH(index, all->rows * runs) {
        uint row = (uint)index / runs, column = (uint)index % runs * ROW_RUN;
        size_t place = 0;
        if (all->indices.data) {
            const global void *indices = reach(memory, all->indices.data);
            size_t at = row_start(&all->indices, all->first_source_row + row);
            long given = all->indices.dtype == DTYPE_INT64 ? ((const global long *)indices)[at]
                                                           : ((const global int *)indices)[at];
            if (!resolve_index(memory, given, true, row, all->index_limit, all->check, extra,
                               &place))
                continue;
        }
        size_t start = row_start(&all->source, all->first_source_row + row);
        finish_run(memory, all, row, column,
                   load_run(memory, &all->source, start + place * all->index_stride, column));
    }
END_KERNEL

KERNEL(normalise_rows, GpuRowMap)
    local float parts[GROUP_SIZE];
    const uint runs = all->columns / ROW_RUN;
    const bool is_softmax = all->op == OP_SOFTMAX;
    FOR_EACH_GROUP(row, all->rows) {
        size_t start = row_start(&all->source, all->first_source_row + row);
        float center = is_softmax ? -INFINITY : 0, total = 0;
        FOR_EACH_IN_GROUP(index, is_softmax || all->op == OP_LAYER_NORM ? runs : 0) {
            Run run = load_run(memory, &all->source, start, index * ROW_RUN);
            EACH_OF_RUN(i)
                center = is_softmax ? fmax(center, run.at[i]) : center + run.at[i];
        }
        center = over_group(parts, center, !is_softmax) / (is_softmax ? 1 : all->columns);
        FOR_EACH_IN_GROUP(index, runs) {
            Run run = load_run(memory, &all->source, start, index * ROW_RUN);
            EACH_OF_RUN(i) {
                float x = run.at[i] - center;
                total += is_softmax ? exp(x) : x * x;
            }
        }
        total = over_group(parts, total, true);
        float factor = is_softmax                   ? 1 / total
                       : all->op != OP_L2_NORMALIZE ? rsqrt(total / all->columns + all->epsilon)
                       : total == 0                 ? 1
                                                    : rsqrt(total);
        FOR_EACH_IN_GROUP(index, runs) {
            Run run = load_run(memory, &all->source, start, index * ROW_RUN);
            EACH_OF_RUN(i)
                run.at[i] = (is_softmax ? exp(run.at[i] - center) : run.at[i] - center) * factor;
            finish_run(memory, all, row, index * ROW_RUN, run);
        }
    }
END_KERNEL
