// Values go through the links straight to the output, or else to scores for top_k.
#include "compute/gpu/stage.h"

#include "compute/base/checked.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/heads.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/product.h"
#include "compute/gpu/quick.h"
#include "compute/gpu/trip.h"

enum { PIECE_VALUES = 64 << 20, VALUES_PER_US = 50000, QUICK_VALUES_PER_US = 400000 };

static bool normalises(const GpuStage *stage) {
    return stage->first->primitive == PRIMITIVE_NORMALISE;
}

// Kernels add their sub-byte values to what a byte holds.
static void clear_sub_bytes(const Tensor *output) {
    if (output && dtype_bits(output->dtype) < 8)
        gpu->fill(output->data, tensor_bytes(output), 0);
}

static Shape ranked_shape(const GpuStage *stage) {
    return dims_in(stage->call.bound.sizes, &stage->last->inputs[TOP_K_VALUES]->dims);
}

static DType score_dtype(const GpuStage *stage) {
    return stage->output->dtype == DTYPE_UINT64 ? DTYPE_UINT64 : stage->last->lane;
}

static void cut_into_rows(GpuStage *stage) {
    const Shape *shape = &stage->chain.shape;
    stage->columns = shape_columns(shape);
    for (int axis = 2; normalises(stage) && axis <= stage->first->axes.count; axis++)
        stage->columns *= shape->dims[shape->rank - axis];
    stage->columns = size_max(stage->columns, 1);
    stage->rows = size_max(shape_count(shape) / stage->columns, 1);
}

bool gpu_stage_begin(GpuStage *stage) {
    const BoundStage *bound = &stage->call.bound;
    *stage = (GpuStage){.call = stage->call,
                        .first = stage_head(bound->stage),
                        .last = stage_last(bound->stage),
                        .source = bound_source(bound),
                        .output = bound->outputs[0],
                        .chain = fuse_begin(bound),
                        .half = precision_half(stage->call.job->precision)};
    if (stage->call.job->only_packs)
        return gpu_product_prepare(stage);
    for (size_t i = 0; i < MAX_NODE_OUTPUTS; i++)
        clear_sub_bytes(bound->outputs[i]);
    cut_into_rows(stage);
    if (stage->first->primitive == PRIMITIVE_PRODUCT && !gpu_product_begin(stage))
        return false;
    if (stage->last->primitive == PRIMITIVE_TOP_K) {
        Shape ranked = ranked_shape(stage);
        stage->indices = bound->outputs[1];
        if (shape_columns(&ranked) != stage->columns &&
            !(stage->scores = mirror_create(score_dtype(stage), &ranked)))
            return false;
    }
    fuse_nodes(&stage->chain, bound);
    return !stage->chain.failed;
}

GpuRows gpu_stage_target(const GpuStage *stage) {
    return (GpuRows){stage->output->data, stage->output->dtype, stage->columns, stage->columns};
}

GpuCheck gpu_stage_check(const GpuStage *stage) {
    const Call *call = &stage->call;
    return (GpuCheck){trip_verdict(call->trip),
                      (uint32_t)(call->bound.stage - call->job->plan->stages) + 1};
}

// The next rows of a stage, from its source or from a product's sums.
typedef struct {
    size_t rows;
    const GpuRows *sums;
    GpuRows out;
    size_t out_row; // where it starts in `out`; sub-byte rows have no address of their own
} Piece;

static bool describe_quickly(const GpuStage *stage, const Piece *piece, GpuRowMap *map) {
    return quick_target(rows_after(piece->out, piece->out_row), stage->next_row, piece->rows,
                        map) &&
           quick_terms(&stage->chain, stage->columns, stage->half, &map->terms);
}

static bool run_quickly(const GpuStage *stage, const Piece *piece) {
    const Node *node = stage->first;
    GpuRowMap map = {.first_source_row = piece->sums ? 0 : (uint32_t)stage->next_row};
    View source;
    view_init(&source, piece->sums ? NULL : stage->source, NULL, false, &stage->chain.shape);
    bool reads = piece->sums ? quick_array(*piece->sums, &map.source)
                             : !tensor_is_quantised(stage->source) &&
                                   quick_source(&source, stage->columns, &map.source);
    if (!reads || !describe_quickly(stage, piece, &map))
        return false;
    if (!normalises(stage)) {
        gpu->move_rows(&map);
        return true;
    }
    if (!stage->half || node->lane != DTYPE_FP32 || node->op == OP_LOG_SOFTMAX ||
        stage->columns > MAX_NORMALISED_COLUMNS)
        return false;
    map.op = node->op;
    map.epsilon = (float)node->axes.epsilon;
    gpu->normalise_rows(&map);
    return true;
}

static GpuReader read_source(const GpuStage *stage) {
    TensorReader reader;
    reader_init(&reader, stage->source, false, &stage->chain.shape);
    bool keeps_dtype = reader_is_plain(&reader) && !normalises(stage);
    return describe_reader(&reader, keeps_dtype ? stage->source->dtype : stage->first->lane);
}

static GpuRows create_rows(DType dtype, size_t rows, size_t columns) {
    size_t bytes = dtype_bytes(dtype, rows * columns);
    return (GpuRows){dtype_bits(dtype) < 8 ? gpu_alloc_filled(bytes, 0) : gpu->alloc(bytes), dtype,
                     columns, columns};
}

static GpuLink describe_link(const Link *link) {
    return (GpuLink){link->op,   link->result, link->binary,
                     link->swap, link->factor, describe_reader(&link->other, link->lane)};
}

// A long chain takes several passes, between which its values wait in memory.
static void run_links(const GpuStage *stage, const Piece *piece) {
    size_t first = stage->next_row * stage->columns, done = 0;
    GpuMap map = {.first = first,
                  .count = piece->rows * stage->columns,
                  .source = piece->sums ? describe_array(piece->sums->data, piece->sums->dtype)
                                        : read_source(stage),
                  .source_origin = piece->sums ? first : 0,
                  .op = stage->first->op,
                  .epsilon = normalises(stage) ? stage->first->axes.epsilon : 0};
    void *waiting = NULL;
    do {
        map.link_count = size_min(MAX_GPU_LINKS, stage->chain.link_count - done);
        for (size_t i = 0; i < map.link_count; i++)
            map.links[i] = describe_link(&stage->chain.links[done + i]);
        const GpuLink *last = &map.links[MAX_GPU_LINKS - 1];
        bool is_last = done + map.link_count == stage->chain.link_count;
        map.out = is_last ? piece->out
                          : create_rows(op_compares(last->op) ? DTYPE_BOOL : last->result,
                                        piece->rows, stage->columns);
        map.out_origin = first - (is_last ? piece->out_row * stage->columns : 0);
        (normalises(stage) && done == 0 ? gpu->map_rows : gpu->map)(&map);
        gpu->free(waiting);
        waiting = map.out.data;
        map.source = describe_array(waiting, map.out.dtype);
        map.source_origin = first;
        done += map.link_count;
    } while (done < stage->chain.link_count);
}

static void run_piece(const GpuStage *stage, const Piece *piece) {
    bool is_quick = run_quickly(stage, piece);
    if (!is_quick)
        run_links(stage, piece);
    gpu_note_work((double)(piece->rows * stage->columns) /
                  (is_quick ? QUICK_VALUES_PER_US : VALUES_PER_US));
}

static size_t count_of(const Tensor *tensor) {
    return tensor ? shape_count(&tensor->shape) : 0;
}

// Of so many of the stage's rows, from `first` on.
static void rank_scores(const GpuStage *stage, const GpuRows *scores, size_t first, size_t rows) {
    Tensor *const *inputs = bound_last_inputs(&stage->call.bound);
    Shape shape = ranked_shape(stage);
    size_t columns = shape_columns(&shape), k = shape_columns(&stage->output->shape);
    gpu->top_k(&(GpuTopK){.scores = {scores->data, scores->dtype, columns, columns},
                          .first_row = first * stage->columns / columns,
                          .rows = rows * stage->columns / columns,
                          .smallest = stage->last->smallest,
                          .mask = describe_over(inputs[TOP_K_MASK], &shape),
                          .allow = describe_tensor(inputs[TOP_K_ALLOW]),
                          .deny = describe_tensor(inputs[TOP_K_DENY]),
                          .allow_count = count_of(inputs[TOP_K_ALLOW]),
                          .deny_count = count_of(inputs[TOP_K_DENY]),
                          .values = {stage->output->data, stage->output->dtype, k, k},
                          .indices = stage->indices->data});
    gpu_note_work((double)(rows * stage->columns) / QUICK_VALUES_PER_US);
}

static void select_top(const GpuStage *stage, Piece *piece) {
    DType dtype = score_dtype(stage);
    if (stage->scores) {
        piece->out = (GpuRows){mirror_data(stage->scores), dtype, stage->columns, stage->columns};
        piece->out_row = stage->next_row;
        run_piece(stage, piece);
        if (stage->next_row + piece->rows == stage->rows)
            rank_scores(stage, &piece->out, 0, stage->rows);
    } else if (piece->sums && stage->chain.link_count == 0 && piece->sums->dtype == dtype) {
        rank_scores(stage, piece->sums, stage->next_row, piece->rows);
    } else {
        piece->out = create_rows(dtype, piece->rows, stage->columns);
        run_piece(stage, piece);
        rank_scores(stage, &piece->out, stage->next_row, piece->rows);
        gpu->free(piece->out.data);
    }
}

void gpu_stage_finish(GpuStage *stage, const GpuRows *sums, size_t count) {
    Piece piece = {.rows = count, .sums = sums};
    if (stage->indices) {
        select_top(stage, &piece);
    } else {
        piece.out = gpu_stage_target(stage);
        piece.out_row = stage->next_row;
        run_piece(stage, &piece);
    }
    stage->next_row += count;
}

// Rows of a table, with the links in the same pass.
static bool gather_quickly(const GpuStage *stage) {
    Gathering all;
    gathering_init(&all, stage->call.bound.inputs);
    GpuRowMap map = {
        .index_stride = all.stride, .index_limit = all.limit, .check = gpu_stage_check(stage)};
    if (stage->indices || all.stride % ROW_RUN ||
        !quick_source(&all.others, stage->columns, &map.source) ||
        !quick_indices(&all.indices, stage->columns, &map.indices) ||
        !describe_quickly(stage, &(Piece){.rows = stage->rows, .out = gpu_stage_target(stage)},
                          &map))
        return false;
    gpu->move_rows(&map);
    return true;
}

static bool make_values(GpuStage *stage, HeadKernel *make) {
    size_t count = shape_count(&stage->chain.shape);
    bool is_all = stage->first == stage->last;
    gpu_note_work((double)count / QUICK_VALUES_PER_US);
    if (stage->first->primitive == PRIMITIVE_GATHER && gather_quickly(stage)) {
        stage->next_row = stage->rows;
        return true;
    }
    if (!is_all && !(stage->source = stage->made =
                         mirror_create(stage->first->outputs[0]->dtype, &stage->chain.shape)))
        return false;
    const Tensor *target = is_all ? stage->output : stage->made;
    make(stage, (GpuArray){mirror_data(target), target->dtype, count});
    stage->next_row = is_all ? stage->rows : 0;
    return true;
}

bool gpu_stage_map(GpuStage *stage) {
    HeadKernel *make = GPU_HEADS[stage->first->primitive];
    if (make && !stage->made)
        return make_values(stage, make);
    size_t left = stage->rows - stage->next_row;
    gpu_stage_finish(stage, NULL, size_clamp(PIECE_VALUES / stage->columns, 1, left));
    return true;
}

void gpu_stage_clear(GpuStage *stage) {
    weights_clear(&stage->weights);
    product_end(&stage->product);
    chain_clear(&stage->chain);
    tensor_release(stage->made);
    tensor_release(stage->scores);
    tensor_release(stage->row_sums);
    tensor_release(stage->column_sums);
}
