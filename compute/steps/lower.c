// The steps come typed, and each becomes a node or a few. Every tensor is a constant, the input
// too, so the graph has no symbols and serves this one job.
#include "compute/steps/lower.h"

#include <string.h>

#include "compute/graph/builder.h"

typedef struct {
    Graph *graph;
    const StepList *list;
    Value **values; // numbered as Step.source is
    const Step *step;
    Value *source;
} Lowering;

static Value *constant(const Lowering *lowering, Tensor *tensor) {
    return tensor ? graph_constant(lowering->graph, tensor) : NULL;
}

static Value *operand(const Lowering *lowering, const Operand *given) {
    return *given->variable ? lowering->values[given->value] : constant(lowering, given->tensor);
}

// A node of the step's lane, whose output has its shape.
static Node *add(const Lowering *lowering, Primitive primitive, int op, DType dtype,
                 Value *const *inputs, size_t count) {
    Node *node = graph_new_node(lowering->graph, primitive, inputs, count);
    Dims dims = dims_of_shape(&lowering->step->result.shape);
    node->op = op;
    node->lane = lowering->step->lane;
    graph_new_output(lowering->graph, node, dtype, &dims);
    graph_append(lowering->graph, node);
    return node;
}

static Node *add_binary(const Lowering *lowering, int op, DType dtype, Value *left, Value *right) {
    return add(lowering, PRIMITIVE_ELEMENTWISE, op, dtype, (Value *[]){left, right}, 2);
}

static Value *lower_matmul(const Lowering *lowering) {
    const Step *step = lowering->step;
    Value *inputs[] = {lowering->source, operand(lowering, &step->operand),
                       operand(lowering, &step->addend)};
    Node *node = add(lowering, PRIMITIVE_PRODUCT, 0, step->result.dtype, inputs, 3);
    node->matmul = step_matmul(step);
    return node->outputs[0];
}

static bool is_uint64(const ValueType *type) {
    return type_is_integer(type) && type_integer_dtype(type) == DTYPE_UINT64;
}

static bool source_is_uint64(const Lowering *lowering) {
    const Step *step = lowering->step;
    ValueType type = step->own_input ? tensor_type(step->own_input)
                                     : steps_value_type(lowering->list, step->source);
    return step->lane == DTYPE_INT64 && is_uint64(&type);
}

static Value *lower_binary(const Lowering *lowering) {
    const Step *step = lowering->step;
    Value *left = lowering->source, *right = operand(lowering, &step->operand);
    ValueType other = *step->operand.variable
                          ? steps_value_type(lowering->list, step->operand.value)
                          : tensor_type(step->operand.tensor);
    bool left_unsigned = source_is_uint64(lowering);
    bool right_unsigned = step->lane == DTYPE_INT64 && is_uint64(&other), swap = step->swap;
    // No one type holds both a uint64 and a negative number, so their order is compared with 0.
    if (op_compares(step->op) && left_unsigned != right_unsigned) {
        left = add_binary(lowering, OP_ORDER_MIXED, DTYPE_INT64, left_unsigned ? left : right,
                          left_unsigned ? right : left)
                   ->outputs[0];
        right = graph_scalar(lowering->graph, DTYPE_INT64, 0);
        swap ^= right_unsigned;
    }
    Node *node = add_binary(lowering, step->op, step->result.dtype, swap ? right : left,
                            swap ? left : right);
    if (left_unsigned && right_unsigned)
        node->lane = DTYPE_UINT64;
    return node->outputs[0];
}

static Value *lower_activation(const Lowering *lowering) {
    const Step *step = lowering->step;
    Node *node =
        add(lowering, PRIMITIVE_ELEMENTWISE, step->op, step->result.dtype, &lowering->source, 1);
    if (source_is_uint64(lowering))
        node->lane = DTYPE_UINT64;
    return node->outputs[0];
}

static Value *lower_row(const Lowering *lowering) {
    const Step *step = lowering->step;
    DType dtype = step->result.dtype;
    Node *node = add(lowering, PRIMITIVE_NORMALISE, step->op, dtype, &lowering->source, 1);
    node->axes.count = 1;
    node->axes.epsilon = step->epsilon;
    Value *weight = operand(lowering, &step->operand), *bias = operand(lowering, &step->addend);
    if (weight)
        node = add_binary(lowering, OP_MUL, dtype, node->outputs[0], weight);
    if (bias)
        node = add_binary(lowering, OP_ADD, dtype, node->outputs[0], bias);
    return node->outputs[0];
}

static void fit_scales(const Lowering *lowering, Scaling *scaling) {
    const Step *step = lowering->step;
    Graph *graph = lowering->graph;
    Shape shape = quantisation_automatic_shape(&step->to.quantisation, &step->result.shape);
    Dims entries = dims_of_shape(&shape);
    Node *node = graph_new_node(graph, PRIMITIVE_FIT_SCALES, &lowering->source, 1);
    node->lane = step->lane;
    node->cast.block = scaling->block;
    node->cast.codes = step->result.dtype;
    scaling->scale = graph_new_output(graph, node, DTYPE_FP32, &entries);
    if (scaling->shift)
        scaling->zero_point = graph_new_output(graph, node, step->result.dtype, &entries);
    graph_append(graph, node);
}

static Scaling *make_scaling(const Lowering *lowering) {
    const Step *step = lowering->step;
    const Quantisation *resolved = &step->quantisation;
    Scaling *scaling = graph_alloc(lowering->graph, 1, sizeof *scaling);
    *scaling = (Scaling){constant(lowering, resolved->scale),
                         constant(lowering, resolved->zero_point),
                         step->result.shift,
                         resolved->blocked,
                         {0}};
    memcpy(scaling->block, resolved->block, sizeof scaling->block);
    if (step->to.quantisation.automatic)
        fit_scales(lowering, scaling);
    return scaling;
}

static Value *lower_cast(const Lowering *lowering) {
    const Step *step = lowering->step;
    Scaling *scaling = type_is_quantised(&step->result) ? make_scaling(lowering) : NULL;
    Value *inputs[] = {lowering->source, scaling ? scaling->scale : NULL,
                       scaling ? scaling->zero_point : NULL};
    Node *node = add(lowering, PRIMITIVE_CAST, 0, step->result.dtype, inputs, 3);
    node->cast.block = scaling ? scaling->block : NULL;
    node->cast.overflows = step->to.overflows;
    return scaling ? value_with_scaling(lowering->graph, node->outputs[0], scaling, step->lane)
                   : node->outputs[0];
}

static Value *lower_top_k(const Lowering *lowering) {
    const Step *step = lowering->step;
    Value *inputs[TOP_K_INPUTS] = {lowering->source, constant(lowering, step->top_k.mask),
                                   constant(lowering, step->top_k.allow),
                                   constant(lowering, step->top_k.deny)};
    Node *node = add(lowering, PRIMITIVE_TOP_K, 0, step->result.dtype, inputs, TOP_K_INPUTS);
    node->smallest = step->top_k.smallest;
    graph_new_output(lowering->graph, node, DTYPE_INT64, &node->outputs[0]->dims);
    return node->outputs[0];
}

static Value *(*const LOWERINGS[FORM_COUNT])(const Lowering *) = {
    [FORM_MATMUL] = lower_matmul,     [FORM_ARITHMETIC] = lower_binary,
    [FORM_COMPARISON] = lower_binary, [FORM_ACTIVATION] = lower_activation,
    [FORM_ROW] = lower_row,           [FORM_LAYER_NORM] = lower_row,
    [FORM_CAST] = lower_cast,         [FORM_TOP_K] = lower_top_k,
};

static void build(Graph *graph, void *context) {
    const StepList *list = context;
    Value **values = graph_alloc(graph, list->step_count + 1, sizeof(Value *)), *indices = NULL;
    values[0] = graph_constant(graph, list->input);
    for (size_t i = 0; i < list->step_count; i++) {
        const Step *step = &list->steps[i];
        graph_at(graph, step->field, NULL);
        Value *source =
            step->own_input ? graph_constant(graph, step->own_input) : values[step->source];
        values[i + 1] =
            LOWERINGS[OPS[step->op].form](&(Lowering){graph, list, values, step, source});
        if (step->op == OP_TOP_K)
            indices = values[i + 1]->node->outputs[1];
    }
    graph_output(graph, "result", values[list->step_count]);
    if (indices)
        graph_output(graph, "indices", indices);
}

bool steps_lower(StepList *list, Job *job, Error *error) {
    if (!steps_check(list, error))
        return false;
    GraphOptions options = {.rewriting = REWRITE_BY_FUSING, .single_use = true};
    Plan *plan = plan_create(graph_build(&options, build, list, error), error);
    bool started = plan && job_start(job, plan, error);
    plan_release(plan);
    job->precision = list->precision;
    return started;
}

bool steps_admit(const Engine *engine, StepList *list, Job *job, size_t max_result, Error *error) {
    return engine_check_device(engine, job->device, error) && steps_lower(list, job, error) &&
           engine_admit(engine, job, max_result, error);
}
