// Each puts a node's operands into the terms of its kernel. What they launch depends on shapes
// alone, and never on values, so that it can be recorded.
#include "compute/gpu/heads.h"

#include "compute/base/checked.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/forests.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/graph/trees.h"

// The orders of magnitude on a large card.
static const double HALF_OPERATIONS_PER_US = 2e8, FP32_OPERATIONS_PER_US = 5e6;

static Tensor *const *inputs_of(const GpuStage *stage) {
    return stage->call.bound.inputs;
}

static GpuView spread(const GpuStage *stage, size_t input) {
    return describe_over(inputs_of(stage)[input], &stage->chain.shape);
}

static void select_values(const GpuStage *stage, GpuArray out) {
    gpu->select(&(GpuSelection){spread(stage, 0), spread(stage, 1), spread(stage, 2), out});
}

static void count_up(const GpuStage *stage, GpuArray out) {
    (void)stage;
    gpu->count(&out);
}

static void write_sizes(const GpuStage *stage, GpuArray out) {
    for (GpuNumbers some = {.out = out}; some.first < out.count; some.first += MAX_GPU_NUMBERS) {
        for (size_t i = 0; i < size_min(MAX_GPU_NUMBERS, out.count - some.first); i++)
            some.at[i] = dim_in(stage->call.bound.sizes, stage->first->dims[some.first + i]);
        gpu->write_numbers(&some);
    }
}

static void fit_scales(const GpuStage *stage, GpuArray out) {
    const Node *node = stage->first;
    TensorReader reader;
    View scales;
    reader_init(&reader, stage->source, false, &stage->chain.shape);
    view_init(&scales, stage->output, node->cast.block, false, &stage->chain.shape);
    gpu->fit_scales(&(GpuScaling){
        .source = describe_reader(&reader, reader_is_plain(&reader) ? DTYPE_FP32 : node->lane),
        .scales = describe_view(&scales),
        .zero_points = mirror_data(stage->call.bound.outputs[1]),
        .count = out.count,
        .entries = shape_count(&stage->output->shape),
        .target = node->cast.codes,
        .check = gpu_stage_check(stage)});
}

void gathering_init(Gathering *all, Tensor *const *inputs) {
    const Tensor *data = inputs[0];
    const Shape *shape = &inputs[1]->shape;
    tensor_strides(data, all->strides);
    all->data = (Tensor){.dtype = data->dtype,
                         .shape = *shape,
                         .data = mirror_data(data),
                         .strides = all->strides,
                         .first = data->first,
                         .on_device = true};
    all->stride = all->strides[shape->rank];
    all->limit = shape_columns(&data->shape);
    view_init(&all->others, &all->data, NULL, false, shape);
    view_init(&all->indices, inputs[1], NULL, false, shape);
}

static void gather(const GpuStage *stage, GpuArray out) {
    Gathering all;
    gathering_init(&all, inputs_of(stage));
    gpu->gather(&(GpuGather){describe_view(&all.others),
                             all.stride,
                             {describe_view(&all.indices), all.limit, gpu_stage_check(stage)},
                             out});
}

static void copy_values(GpuView values, GpuArray out) {
    gpu->place(&(GpuPlacing){values, describe_array(NULL, out.dtype).data, out.count, out});
}

static void scatter(const GpuStage *stage, GpuArray out) {
    Tensor *const *inputs = inputs_of(stage);
    const Shape *shape = &inputs[1]->shape;
    GpuArray changed = out;
    if (dtype_bits(out.dtype) < 8) // its neighbours in a byte may belong to other threads
        changed = (GpuArray){gpu->alloc(out.count),
                             dtype_is_float(out.dtype) ? DTYPE_FP8E4M3 : DTYPE_INT8, out.count};
    copy_values(spread(stage, 0), changed);
    gpu->scatter(&(GpuScatter){stage->first->op,
                               stage->first->lane,
                               {describe_over(inputs[1], shape), out.count, gpu_stage_check(stage)},
                               describe_over(inputs[2], shape),
                               shape_count(shape),
                               changed});
    if (changed.dtype == out.dtype)
        return;
    copy_values(describe_array(changed.data, changed.dtype).data, out);
    gpu->free(changed.data);
}

static void assemble(const GpuStage *stage, GpuArray out) {
    const Dim *start = stage->first->dims;
    size_t strides[MAX_RANK];
    tensor_strides(&(Tensor){.shape = stage->chain.shape}, strides);
    for (size_t i = 0; i < stage->first->input_count; i++) {
        const Tensor *piece = inputs_of(stage)[i];
        // The entries of this are the positions of the piece in the whole.
        Tensor places = {.shape = piece->shape, .strides = strides, .on_device = true};
        for (int axis = 0; axis < piece->shape.rank; axis++)
            places.first += (size_t)dim_in(stage->call.bound.sizes, *start++) * strides[axis];
        gpu->place(&(GpuPlacing){describe_over(piece, &piece->shape),
                                 describe_over(&places, &piece->shape), shape_count(&piece->shape),
                                 out});
    }
}

static void reduce(const GpuStage *stage, GpuArray out) {
    const Node *node = stage->first;
    const Tensor *source = inputs_of(stage)[0], *offsets = inputs_of(stage)[1];
    const Shape *shape = &source->shape;
    GpuReduction all = {describe_over(source, shape),
                        node->op,
                        node->lane,
                        reduction_identity(node->op, node->lane, source->dtype),
                        mirror_data(offsets),
                        1,
                        1,
                        1,
                        out};
    int end = shape->rank - node->axes.inner;
    for (int axis = 0; axis < shape->rank; axis++)
        *(axis >= end                      ? &all.inner
          : axis >= end - node->axes.count ? &all.length
                                           : &all.outer) *= shape->dims[axis];
    if (offsets) {
        all.outer = shape_count(&offsets->shape) - 1;
        all.length /= all.outer;
    }
    (node->primitive == PRIMITIVE_SCAN ? gpu->scan : gpu->reduce)(&all);
}

static GpuHeads describe_heads(const Tensor *tensor) {
    if (!tensor)
        return (GpuHeads){0};
    size_t strides[MAX_RANK];
    tensor_strides(tensor, strides);
    return (GpuHeads){(char *)mirror_data(tensor) + dtype_bytes(tensor->dtype, tensor->first),
                      tensor->dtype,
                      {strides[0], strides[1], strides[2], strides[3]}};
}

static void attend(const GpuStage *stage, GpuArray out) {
    Tensor *const *inputs = inputs_of(stage);
    const Tensor *offsets = inputs[ATTENTION_OFFSETS];
    const size_t *q = inputs[ATTENTION_Q]->shape.dims, *v = inputs[ATTENTION_V]->shape.dims;
    GpuAttention all = {.q = describe_heads(inputs[ATTENTION_Q]),
                        .k = describe_heads(inputs[ATTENTION_K]),
                        .v = describe_heads(inputs[ATTENTION_V]),
                        .settings = *stage->first->attention,
                        .offsets = mirror_data(offsets),
                        .sequences = (int)(offsets ? shape_count(&offsets->shape) - 1 : q[0]),
                        .heads = (int)q[1],
                        .shared_heads = (int)v[1],
                        .key_size = (int)q[3],
                        .value_size = (int)v[3],
                        .queries = (int)q[2],
                        .keys = (int)v[2],
                        .out = out};
    for (size_t i = 0; i < all.settings.rule_count; i++)
        all.operands[i] = describe_heads(inputs[ATTENTION_RULES + i]);
    gpu->attend(&all);
    double keys = offsets ? (double)v[2] / all.sequences : (double)v[2];
    gpu_note_work(
        4 * (double)out.count * keys /
        (dtype_bits(all.q.dtype) == 16 ? HALF_OPERATIONS_PER_US : FP32_OPERATIONS_PER_US));
}

static void walk_trees(const GpuStage *stage, GpuArray out) {
    const Node *node = stage->first;
    const Tensor *rows = inputs_of(stage)[0];
    gpu->walk_trees(&(GpuTrees){forest_on_gpu(stage->call.job->plan, node->table), node->op,
                                trees_identity(node->op), mirror_data(rows), rows->shape.dims[0],
                                rows->shape.dims[1], out.data});
}

static void couple(const GpuStage *stage, GpuArray out) {
    const Shape *shape = &stage->chain.shape;
    double *slopes = gpu->alloc(out.count * sizeof(double));
    gpu->couple(&(GpuCoupling){mirror_data(inputs_of(stage)[0]), shape->dims[0], shape->dims[1],
                               out.data, slopes});
    gpu->free(slopes);
}

HeadKernel *const GPU_HEADS[PRIMITIVE_COUNT] = {
    [PRIMITIVE_SELECT] = select_values,  [PRIMITIVE_ATTENTION] = attend,
    [PRIMITIVE_REDUCE] = reduce,         [PRIMITIVE_SCAN] = reduce,
    [PRIMITIVE_FIT_SCALES] = fit_scales, [PRIMITIVE_GATHER] = gather,
    [PRIMITIVE_SCATTER] = scatter,       [PRIMITIVE_ASSEMBLE] = assemble,
    [PRIMITIVE_RANGE] = count_up,        [PRIMITIVE_SIZES] = write_sizes,
    [PRIMITIVE_TREES] = walk_trees,      [PRIMITIVE_COUPLE] = couple,
};

// The host checks offsets, so it must have them.
static bool takes_offsets(const Value *offsets) {
    return !offsets || (offsets == offsets->root && !offsets->node);
}

static bool takes_operands(const Node *node) {
    for (size_t i = 0; i < node->attention->rule_count; i++) {
        const Value *operand = node->inputs[ATTENTION_RULES + i];
        bool adds = node->attention->rules[i].kind == SCORE_ADD;
        if (operand && !(adds ? operand->dtype >= DTYPE_FP32 && operand->dtype <= DTYPE_BF16
                              : operand->dtype == DTYPE_BOOL))
            return false;
    }
    return true;
}

static bool is_fp64(const Value *value) {
    return value && value->dtype == DTYPE_FP64;
}

// Wider integers may be summed in fp64, and an integer c meets alpha and beta in it.
static bool product_needs_fp64(const Node *node) {
    const Value *a = node->inputs[0], *b = node->inputs[1], *c = node->inputs[2];
    bool is_wide = !dtype_fits_fp32(a->root->dtype) || !dtype_fits_fp32(b->root->dtype);
    return (is_wide && dtype_is_float(node->lane)) ||
           (c && !dtype_is_float(c->dtype) && (node->matmul.alpha != 1 || node->matmul.beta != 1));
}

// Sums along an axis take the fp64 lane only for its few more digits.
static bool needs_fp64(const Node *node) {
    bool only_converts = node->primitive == PRIMITIVE_CAST && !node->inputs[0]->scaling;
    for (size_t i = 1; only_converts && i < node->input_count; i++)
        only_converts = !node->inputs[i];
    // Converting is exact in any case, but saturating to a small float is arithmetic.
    if (only_converts)
        return is_fp64(node->inputs[0]) && dtype_is_float(node->outputs[0]->dtype) &&
               dtype_bits(node->outputs[0]->dtype) <= 8;
    if (node->primitive == PRIMITIVE_PRODUCT && product_needs_fp64(node))
        return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (is_fp64(node->inputs[i]))
            return true;
    bool only_sums = (node->primitive == PRIMITIVE_REDUCE || node->primitive == PRIMITIVE_SCAN) &&
                     dtype_fits_fp32(node->inputs[0]->dtype);
    return is_fp64(node->outputs[0]) || (node->lane == DTYPE_FP64 && !only_sums);
}

bool gpu_supports(const Node *node) {
    if (gpu->lacks_fp64 && needs_fp64(node))
        return false;
    switch (node->primitive) {
    case PRIMITIVE_ELEMENTWISE:
    case PRIMITIVE_CAST:
    case PRIMITIVE_PRODUCT:
    case PRIMITIVE_NORMALISE:
    case PRIMITIVE_TOP_K: return true;
    case PRIMITIVE_SCATTER: return gpu->scatter;
    case PRIMITIVE_TREES: return gpu->walk_trees;
    case PRIMITIVE_COUPLE: return gpu->couple;
    case PRIMITIVE_ATTENTION:
        return takes_offsets(node->inputs[ATTENTION_OFFSETS]) && takes_operands(node);
    case PRIMITIVE_REDUCE: return takes_offsets(node->inputs[1]);
    default: return GPU_HEADS[node->primitive];
    }
}
