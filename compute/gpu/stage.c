// Values go through the links straight to the output, or else to scores for top_k.
#include "compute/gpu/stage.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/product.h"

enum { PIECE_VALUES = 64 << 20, VALUES_PER_US = 50000 };

static GpuReader read_source(const GpuStage *stage, DType plain_lane) {
    TensorReader reader;
    reader_init(&reader, stage->source, false, &stage->chain.shape);
    return describe_reader(&reader, reader_is_plain(&reader) ? plain_lane : stage->first->lane);
}

static bool fit_scales(GpuStage *stage) {
    const Node *node = stage->first;
    if (!(stage->verdict = mirror_create(DTYPE_INT32, &(Shape){0})))
        return false;
    View scales;
    view_init(&scales, stage->output, node->cast.block, false, &stage->chain.shape);
    gpu_fit_scales(&(GpuScaling){.source = read_source(stage, DTYPE_FP32),
                                 .scales = describe_view(&scales),
                                 .zero_points = mirror_data(stage->call.bound.outputs[1]),
                                 .count = shape_count(&stage->chain.shape),
                                 .entries = shape_count(&stage->output->shape),
                                 .target = node->cast.codes,
                                 .verdict = mirror_data(stage->verdict)});
    return true;
}

// Kernels add their sub-byte values to what a byte holds.
static void clear_sub_bytes(const Tensor *output) {
    if (output && dtype_bits(output->dtype) < 8)
        gpu_fill(output->data, tensor_bytes(output), 0);
}

bool gpu_stage_begin(GpuStage *stage) {
    const BoundStage *bound = &stage->call.bound;
    *stage = (GpuStage){.call = stage->call,
                        .first = stage_head(bound->stage),
                        .last = stage_last(bound->stage),
                        .source = bound_source(bound),
                        .output = bound->outputs[0],
                        .chain = fuse_begin(bound)};
    if (stage->call.job->only_packs)
        return gpu_product_prepare(stage);
    for (size_t i = 0; i < MAX_NODE_OUTPUTS; i++)
        clear_sub_bytes(bound->outputs[i]);
    if (stage->first->primitive == PRIMITIVE_FIT_SCALES)
        return fit_scales(stage);
    Chain *chain = &stage->chain;
    stage->indices = bound->outputs[1];
    stage->rows = shape_rows(&chain->shape);
    stage->columns = shape_columns(&chain->shape);
    if (stage->first->primitive == PRIMITIVE_PRODUCT && !gpu_product_begin(stage))
        return false;
    fuse_nodes(chain, bound);
    stage->links = memory_alloc(chain->link_count * sizeof *stage->links);
    return stage->links && !chain->failed;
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
    if (stage->first->primitive == PRIMITIVE_NORMALISE)
        gpu_map_rows(map, stage->first->op, stage->first->axes.epsilon);
    else
        gpu_map(map);
}

static size_t count_of(const Tensor *tensor) {
    return tensor ? shape_count(&tensor->shape) : 0;
}

static void rank_scores(const GpuStage *stage, GpuRows scores, size_t first) {
    Tensor *const *inputs = bound_last_inputs(&stage->call.bound);
    size_t columns = shape_columns(&stage->chain.shape), k = shape_columns(&stage->output->shape);
    View mask;
    view_init(&mask, inputs[TOP_K_MASK], NULL, false, &stage->chain.shape);
    gpu_top_k(&(GpuTopK){.scores = {scores.data, scores.dtype, columns, columns},
                         .first_row = first / columns,
                         .rows = scores.columns / columns,
                         .smallest = stage->last->smallest,
                         .mask = describe_view(&mask),
                         .allow = describe_tensor(inputs[TOP_K_ALLOW]),
                         .deny = describe_tensor(inputs[TOP_K_DENY]),
                         .allow_count = count_of(inputs[TOP_K_ALLOW]),
                         .deny_count = count_of(inputs[TOP_K_DENY]),
                         .values = {mirror_data(stage->output), stage->output->dtype, k, k},
                         .indices = mirror_data(stage->indices)});
}

static void select_top(const GpuStage *stage, GpuMap *map) {
    DType dtype = stage->output->dtype == DTYPE_UINT64 ? DTYPE_UINT64 : stage->last->lane;
    GpuRows scores = {(void *)map->source.data.data, dtype, map->count, map->count};
    if (stage->first->primitive == PRIMITIVE_PRODUCT && stage->chain.link_count == 0 &&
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
    DType lane =
        stage->first->primitive == PRIMITIVE_NORMALISE ? stage->first->lane : stage->source->dtype;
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
    gpu_cancel_downloads(stage);
    tensor_release(stage->verdict);
}
