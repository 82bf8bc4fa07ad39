// Tasks are ranges of positions; for the steps along a row, whole rows.
#include "compute/cpu/map.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"

enum { TASK_VALUES = 32 * RUN };

static const void *read_run(const Map *map, size_t position, size_t count, Scratch *scratch) {
    return reader_read(map->epilogue->kernels, &map->source, position, count, map->dtype,
                       scratch->source.bytes);
}

static void map_values(void *context, size_t task, Scratch *scratch) {
    const Map *map = context;
    size_t position = task * map->task_values;
    size_t end = size_min(map->count, position + map->task_values);
    bool in_place = reader_is_plain(&map->source) && view_is_flat(&map->source.data) &&
                    map->dtype == map->source.data.tensor->dtype;
    for (size_t count; position < end; position += count) {
        count = in_place ? end - position : size_min(RUN, end - position);
        epilogue_apply(map->epilogue, position, count, map->dtype,
                       read_run(map, position, count, scratch), scratch);
    }
}

// For a result too large for the caches. Ordinary stores would first read every line of it.
static void stream_values(void *context, size_t task, Scratch *scratch) {
    // Memory delivers more to several streams at once. Short pieces keep loads and stores mixed.
    enum { PIECE = 256, STREAMS = 4, STREAM_VALUES = TASK_VALUES / STREAMS };
    const Map *map = context;
    const Kernels *kernels = map->epilogue->kernels;
    const Tensor *source = map->source.data.tensor, *output = map->epilogue->chain.output;
    for (size_t piece = 0; piece < TASK_VALUES / PIECE; piece++) {
        size_t position =
            task * TASK_VALUES + piece % STREAMS * STREAM_VALUES + piece / STREAMS * PIECE;
        if (position >= map->count)
            continue;
        size_t count = size_min(PIECE, map->count - position);
        view_prefetch(&map->source.data, position + PIECE, PIECE);
        convert(kernels, output->dtype, scratch->source.bytes, source->dtype, source->data,
                position, count);
        kernels->convert.stream(element_at(output->data, output->dtype, position),
                                scratch->source.bytes, count * (dtype_bits(output->dtype) / 8));
    }
    kernels->convert.settle();
}

static bool is_worth_streaming(const Map *map) {
    enum { LEAST_BYTES = 16 << 20 };
    const Epilogue *epilogue = map->epilogue;
    return epilogue_only_stores(epilogue) && reader_is_plain(&map->source) &&
           dtype_bits(epilogue->chain.output->dtype) >= 8 &&
           tensor_bytes(epilogue->chain.output) >= LEAST_BYTES;
}

// A row being normalised: its values are seen as (x * prescale - center) * factor, or for softmax
// as e^(x - center) * factor.
typedef struct {
    const Map *map;
    const LaneKernels *kernels;
    Scratch *scratch;
    size_t first, length;
    bool exponential;
    double prescale, center, factor;
} Row;

static const void *read_row(const Row *row, size_t done, size_t count) {
    const void *values = read_run(row->map, row->first + done, count, row->scratch);
    if (!row->exponential && row->prescale == 1)
        return values;
    void *out = row->scratch->source.bytes;
    row->kernels->affine(out, values, count, row->exponential ? row->center : 0, row->prescale);
    if (row->exponential)
        row->kernels->unary(OP_EXP_NEGATIVE, out, out, count);
    return out;
}

typedef struct {
    double low, high;
} Bounds;

static Bounds row_bounds(const Row *row) {
    double bounds[2] = {INFINITY, -INFINITY};
    for (size_t done = 0; done < row->length; done += RUN) {
        size_t count = size_min(RUN, row->length - done);
        row->kernels->range(read_row(row, done, count), count, bounds);
    }
    return (Bounds){bounds[0], bounds[1]};
}

typedef struct {
    double plain, squared;
} Totals;

static Totals row_totals(const Row *row) {
    double sums[2] = {0, 0};
    for (size_t done = 0; done < row->length; done += RUN) {
        size_t count = size_min(RUN, row->length - done);
        row->kernels->moments(read_row(row, done, count), count, row->exponential ? 0 : row->center,
                              row->factor, sums);
    }
    return (Totals){sums[0], sums[1]};
}

// A power of two under which the row's squares neither overflow nor vanish in fp64.
static double safe_prescale(const Row *row) {
    if (row->map->dtype != DTYPE_FP64)
        return 1;
    Bounds bounds = row_bounds(row);
    double largest = fmax(-bounds.low, bounds.high);
    return largest > 0x1p400 ? 0x1p-600 : largest < 0x1p-400 ? 0x1p600 : 1;
}

static void prepare_softmax(Row *row) {
    row->center = row_bounds(row).high;
    row->exponential = true;
    row->factor = 1 / row_totals(row).plain;
}

static void prepare_l2_normalize(Row *row) {
    row->prescale = safe_prescale(row);
    double length = sqrt(row_totals(row).squared);
    row->factor = length == 0 ? 1 : 1 / length;
}

static void prepare_layer_norm(Row *row) {
    double length = (double)row->length;
    row->prescale = safe_prescale(row);
    row->center = row_totals(row).plain / length;
    double deviation = sqrt(row_totals(row).squared / length);
    row->factor = 1 / hypot(deviation, sqrt(row->map->step->epsilon) * row->prescale);
}

static void normalise_row(Row row) {
    const Map *map = row.map;
    switch (map->step->op) {
    case OP_SOFTMAX: prepare_softmax(&row); break;
    case OP_L2_NORMALIZE: prepare_l2_normalize(&row); break;
    default: prepare_layer_norm(&row); break;
    }
    void *out = row.scratch->source.bytes;
    for (size_t done = 0; done < row.length; done += RUN) {
        size_t count = size_min(RUN, row.length - done);
        row.kernels->affine(out, read_row(&row, done, count), count,
                            row.exponential ? 0 : row.center, row.factor);
        epilogue_apply(map->epilogue, row.first + done, count, map->dtype, out, row.scratch);
    }
}

static void map_rows(void *context, size_t task, Scratch *scratch) {
    const Map *map = context;
    Row row = {.map = map,
               .kernels = map->epilogue->kernels->lanes[map->dtype],
               .scratch = scratch,
               .first = task * map->task_values,
               .length = shape_columns(&map->epilogue->chain.shape),
               .prescale = 1,
               .factor = 1};
    size_t end = size_min(map->count, row.first + map->task_values);
    for (; row.first < end; row.first += row.length)
        normalise_row(row);
}

Work map_begin(Map *map, const Tensor *source, const Step *step, const Epilogue *epilogue) {
    bool by_rows = step_works_on_rows(step);
    size_t columns = size_max(shape_columns(&epilogue->chain.shape), 1);
    map->step = step;
    map->epilogue = epilogue;
    map->dtype =
        by_rows || tensor_is_quantised(source) ? step->lane : whole_byte_dtype(source->dtype);
    map->count = shape_count(&epilogue->chain.shape);
    map->task_values = by_rows ? round_up(TASK_VALUES / 4, columns) : TASK_VALUES;
    reader_init(&map->source, source, false, &epilogue->chain.shape);
    double passes = 0.25 + (double)epilogue->chain.link_count / 2 + (by_rows ? 2 : 0);
    return (Work){.run = by_rows                   ? map_rows
                         : is_worth_streaming(map) ? stream_values
                                                   : map_values,
                  .context = map,
                  .count = ceil_div(map->count, map->task_values),
                  .task_us = (double)size_min(map->count, map->task_values) * passes /
                             ELEMENTWISE_VALUES_PER_US};
}
