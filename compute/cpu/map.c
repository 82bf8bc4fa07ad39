// Tasks are ranges of positions.
#include "compute/cpu/map.h"

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"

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
           view_is_flat(&map->source.data) && dtype_bits(epilogue->chain.output->dtype) >= 8 &&
           tensor_bytes(epilogue->chain.output) >= LEAST_BYTES;
}

Work map_begin(Map *map, const Tensor *source, DType lane, const Epilogue *epilogue) {
    map->epilogue = epilogue;
    map->dtype = tensor_is_quantised(source) ? lane : whole_byte_dtype(source->dtype);
    map->count = shape_count(&epilogue->chain.shape);
    map->task_values = epilogue_task_values(epilogue);
    reader_init(&map->source, source, false, &epilogue->chain.shape);
    return (Work){.run = is_worth_streaming(map) ? stream_values : map_values,
                  .context = map,
                  .count = ceil_div(map->count, map->task_values),
                  .task_us =
                      (double)size_min(map->count, map->task_values) * epilogue_value_us(epilogue)};
}
