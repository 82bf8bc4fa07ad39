// Values go through the links straight to the output, or else to scores for top_k.
#include "compute/gpu/stage.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/product.h"
#include "compute/plan/fuse.h"
#include "compute/plan/values.h"

enum { PIECE_VALUES = 64 << 20, VALUES_PER_US = 50000 };

static GpuReader read_source(const GpuStage *stage, DType plain_lane) {
    TensorReader reader;
    reader_init(&reader, stage->source, false, &stage->chain.shape);
    return describe_reader(&reader, reader_is_plain(&reader) ? plain_lane : stage->first->lane);
}

static bool fit_scales(GpuStage *stage, const Tensor *verdict, int blame) {
    Tensor *target = stage->output;
    Quantisation *fitted = &target->quantisation;
    Shape shape = quantisation_automatic_shape(&stage->first->to.quantisation, &target->shape);
    fitted->shift = stage->first->result.shift;
    if (!(fitted->scale = mirror_create(DTYPE_FP32, &shape)) ||
        (fitted->shift && !(fitted->zero_point = mirror_create(target->dtype, &shape))))
        return false;
    View scales;
    view_init(&scales, fitted->scale, fitted->block, false, &target->shape);
    gpu_fit_scales(&(GpuScaling){.source = read_source(stage, DTYPE_FP32),
                                 .scales = describe_view(&scales),
                                 .zero_points = mirror_data(fitted->zero_point),
                                 .count = shape_count(&target->shape),
                                 .entries = shape_count(&shape),
                                 .target = target->dtype,
                                 .verdict = mirror_data(verdict),
                                 .blame = blame});
    return true;
}

static bool plan(GpuStage *stage, const Program *program, Tensor *const *values) {
    const Step *first = stage->first;
    Chain *chain = &stage->chain;
    stage->rows = shape_rows(&chain->shape);
    stage->columns = shape_columns(&chain->shape);
    if (first->op == OP_MATMUL &&
        !gpu_product_begin(stage, program->precision, operand_tensor(&first->addend, values)))
        return false;
    fuse_steps(chain, program, first, values);
    stage->links = memory_alloc(chain->link_count * sizeof *stage->links);
    return stage->links && !chain->failed;
}

bool gpu_stage_begin(GpuStage *stage, const Program *program, const Step *first,
                     Tensor *const *values, const Tensor *verdict) {
    const Step *last = fuse_last(first);
    const Shape *shape = &last->result.shape;
    *stage = (GpuStage){.first = first, .last = last, .source = values[first->source]};
    if (!(stage->output = mirror_create(last->result.dtype, shape)) ||
        (last->op == OP_TOP_K && !(stage->indices = mirror_create(DTYPE_INT64, shape))))
        return false;
    stage->chain = fuse_begin(first, stage->source, stage->output);
    if (first->to.quantisation.automatic &&
        !fit_scales(stage, verdict, (int)(first - program->steps) + 1))
        return false;
    return shape_count(shape) == 0 || plan(stage, program, values);
}

static void run_links(const GpuStage *stage, GpuMap *map) {
    for (size_t i = 0; i < stage->chain.link_count; i++) {
        const Link *link = &stage->chain.links[i];
        stage->links[i] =
            (GpuLink){link->op,   link->result, link->binary,
                      link->swap, link->factor, describe_reader(&link->other, link->lane)};
    }
    map->links = stage->links;
    map->link_count = stage->chain.link_count;
    if (step_works_on_rows(stage->first))
        gpu_map_rows(map, stage->first->op, stage->first->epsilon);
    else
        gpu_map(map);
}

static size_t count_of(const Tensor *tensor) {
    return tensor ? shape_count(&tensor->shape) : 0;
}

static void rank_scores(const GpuStage *stage, GpuRows scores, size_t first) {
    const Step *step = stage->last;
    size_t columns = shape_columns(&stage->chain.shape), k = shape_columns(&step->result.shape);
    View mask;
    view_init(&mask, step->top_k.mask, NULL, false, &stage->chain.shape);
    gpu_top_k(&(GpuTopK){.scores = {scores.data, scores.dtype, columns, columns},
                         .first_row = first / columns,
                         .rows = scores.columns / columns,
                         .smallest = step->top_k.smallest,
                         .mask = describe_view(&mask),
                         .allow = describe_tensor(step->top_k.allow),
                         .deny = describe_tensor(step->top_k.deny),
                         .allow_count = count_of(step->top_k.allow),
                         .deny_count = count_of(step->top_k.deny),
                         .values = {mirror_data(stage->output), step->result.dtype, k, k},
                         .indices = mirror_data(stage->indices)});
}

static void select_top(const GpuStage *stage, GpuMap *map) {
    const Step *step = stage->last;
    DType dtype = step->result.dtype == DTYPE_UINT64 ? DTYPE_UINT64 : step->lane;
    GpuRows scores = {(void *)map->source.data.data, dtype, map->count, map->count};
    if (stage->first->op == OP_MATMUL && stage->chain.link_count == 0 &&
        stage->sum_dtype == dtype) {
        rank_scores(stage, scores, map->first);
        return;
    }
    scores.data = map->out.data = gpu_alloc(dtype_bytes(dtype, map->count));
    map->out.dtype = dtype;
    map->out_origin = map->first;
    run_links(stage, map);
    rank_scores(stage, scores, map->first);
    gpu_free(scores.data);
}

static void queue_piece(GpuStage *stage, GpuReader source, size_t source_origin, size_t rows) {
    size_t columns = stage->columns;
    GpuMap map = {.first = stage->next_row * columns,
                  .count = rows * columns,
                  .source = source,
                  .source_origin = source_origin,
                  .out = {mirror_data(stage->output), stage->output->dtype, columns, columns}};
    if (stage->indices)
        select_top(stage, &map);
    else
        run_links(stage, &map);
    stage->next_row += rows;
    gpu_note_work((double)map.count / VALUES_PER_US);
}

void gpu_stage_map(GpuStage *stage) {
    DType lane = step_works_on_rows(stage->first) ? stage->first->lane : stage->source->dtype;
    queue_piece(stage, read_source(stage, lane), 0,
                size_clamp(PIECE_VALUES / stage->columns, 1, stage->rows - stage->next_row));
}

void gpu_stage_finish(GpuStage *stage, const GpuRows *sums, size_t count) {
    queue_piece(stage, describe_array(sums->data, sums->dtype), stage->next_row * stage->columns,
                count);
}

void gpu_stage_clear(GpuStage *stage) {
    weights_clear(&stage->weights);
    product_end(&stage->product);
    chain_clear(&stage->chain);
    memory_free(stage->links);
    tensor_release(stage->row_sums);
    tensor_release(stage->column_sums);
    tensor_release(stage->output);
    tensor_release(stage->indices);
    *stage = (GpuStage){0};
}
