// A root that has a tensor is passed as it is, so that devices find what they keep with it. Any
// other value gets a tensor that borrows its memory for the length of the stage.
#include "compute/run/operands.h"

#include <string.h>

#include "compute/tensor/quantisation.h"

size_t operands_bytes(const Plan *plan) {
    return plan->max_operands * (MAX_VALUE_ROOTS * sizeof(Borrowed) + sizeof(Tensor *)) +
           plan->output_slots * sizeof(Tensor *);
}

void operands_init(Operands *operands, const Job *job, void *memory) {
    const Plan *plan = job->plan;
    Tensor **tensors = memory;
    *operands =
        (Operands){.job = job,
                   .inputs = job->inputs,
                   .output_slots = tensors,
                   .tensors = tensors + plan->output_slots,
                   .borrowed = (Borrowed *)(tensors + plan->output_slots + plan->max_operands)};
    for (size_t slot = 0; slot < plan->output_slots; slot++)
        tensors[slot] = NULL;
}

static Tensor *given_tensor(const Operands *operands, const Value *root) {
    return root->constant ? root->constant : root->input ? operands->inputs[root->input - 1] : NULL;
}

static bool is_output(const Operands *operands, const Value *root) {
    return root->node && root->slot < operands->job->plan->output_slots;
}

static Tensor *host_tensor(const Operands *operands, const Value *root) {
    return is_output(operands, root) ? operands->output_slots[root->slot]
                                     : given_tensor(operands, root);
}

// The builder has required all that keeps a view within its root. This does not take that on trust.
static bool stays_within(const Tensor *view, const Shape *root) {
    if (!shape_is_addressable(&view->shape))
        return false;
    size_t count = shape_count(&view->shape);
    if (count == 0 || !view->strides)
        return count <= shape_count(root);
    __int128 low = (int64_t)view->first, high = low;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        __int128 reach = (__int128)(view->shape.dims[axis] - 1) * (int64_t)view->strides[axis];
        *(reach < 0 ? &low : &high) += reach;
    }
    return low >= 0 && high < (__int128)shape_count(root);
}

static bool bind_value(Operands *operands, const Value *value, Tensor **bound);

static bool bind_scaling(Operands *operands, const Scaling *scaling, Quantisation *quantisation) {
    quantisation->shift = scaling->shift;
    quantisation->blocked = scaling->blocked;
    memcpy(quantisation->block, scaling->block, sizeof scaling->block);
    return bind_value(operands, scaling->scale, &quantisation->scale) &&
           bind_value(operands, scaling->zero_point, &quantisation->zero_point);
}

static bool bind_value(Operands *operands, const Value *value, Tensor **bound) {
    *bound = NULL;
    if (!value)
        return true;
    const Value *root = value->root;
    Tensor *host = *bound = host_tensor(operands, root);
    if (host && value == root)
        return true;
    const Job *job = operands->job;
    Borrowed *borrowed = &operands->borrowed[operands->borrowed_count++];
    Tensor *tensor = *bound = &borrowed->tensor;
    *tensor =
        (Tensor){.dtype = operands->half && root->is_activation ? operands->half : root->dtype,
                 .shape = dims_in(job->sizes, &value->dims),
                 .on_device = operands->locate,
                 .references = 1};
    if (host)
        tensor->data = operands->locate ? operands->locate(host) : host->data;
    else if (operands->arena)
        tensor->data = operands->arena + job->slot_offsets[root->slot];
    if (value == root)
        return true;
    if (value->strides) {
        for (int axis = 0; axis < value->dims.rank; axis++)
            borrowed->strides[axis] = (size_t)dim_in(job->sizes, value->strides[axis]);
        tensor->strides = borrowed->strides;
        tensor->first = (size_t)dim_in(job->sizes, value->offset);
    }
    Shape whole = dims_in(job->sizes, &root->dims);
    return (job->only_packs || stays_within(tensor, &whole)) &&
           (!value->scaling || bind_scaling(operands, value->scaling, &tensor->quantisation));
}

bool operands_create_output(Operands *operands, const Value *root, Error *error) {
    if (!root || !is_output(operands, root) || operands->output_slots[root->slot])
        return true;
    Shape shape = dims_in(operands->job->sizes, &root->dims);
    return (operands->output_slots[root->slot] = tensor_create(root->dtype, &shape, error));
}

bool operands_bind(Operands *operands, const Stage *stage, BoundStage *bound, Error *error) {
    Tensor **next = operands->tensors;
    operands->borrowed_count = 0;
    for (size_t i = 0; i < stage->node_count; i++) {
        const Node *node = stage->nodes[i];
        for (size_t input = 0; input < node->input_count; input++)
            if (!bind_value(operands,
                            i > 0 && input == stage->flows[i] ? NULL : node->inputs[input], next++))
                return origin_fail(node->origin, error, ERROR_SHAPE_MISMATCH,
                                   "with inputs of these shapes, it reads outside its operand");
    }
    *bound = (BoundStage){stage, operands->job->sizes, operands->tensors, next};
    bool creates = !operands->locate && !operands->job->only_packs;
    for (size_t i = 0; i < MAX_NODE_OUTPUTS; i++) {
        const Value *output = stage_last(stage)->outputs[i];
        if (creates && !operands_create_output(operands, output, error))
            return false;
        bind_value(operands, output, next++);
    }
    return true;
}

// A new reference. An output reads all of its root in order.
static Tensor *take_result(const Operands *operands, const Value *value, Error *error) {
    Tensor *tensor = host_tensor(operands, value->root);
    Shape shape = dims_in(operands->job->sizes, &value->dims);
    return shape_equal(&shape, &tensor->shape) ? tensor_retain(tensor)
                                               : tensor_reshape(tensor, &shape, error);
}

// Only the cast that ends a list of steps gives a scaled output, which has its root to itself.
static void attach_scaling(const Operands *operands, const Scaling *scaling, Tensor *tensor) {
    Quantisation quantisation = {
        .scale = scaling->scale ? host_tensor(operands, scaling->scale) : NULL,
        .zero_point = scaling->zero_point ? host_tensor(operands, scaling->zero_point) : NULL,
        .shift = scaling->shift,
        .blocked = scaling->blocked};
    memcpy(quantisation.block, scaling->block, sizeof scaling->block);
    tensor->quantisation = quantisation_share(&quantisation);
}

bool operands_hand_over(Operands *operands, Job *job) {
    const Graph *graph = job->plan->graph;
    for (size_t i = 0; i < graph->output_count; i++) {
        const Value *value = graph->outputs[i].value;
        if (!(job->outputs[i] = take_result(operands, value, &job->error)))
            return false;
        if (value->scaling)
            attach_scaling(operands, value->scaling, job->outputs[i]);
    }
    return true;
}

void operands_clear(Operands *operands) {
    for (size_t slot = 0; slot < operands->job->plan->output_slots; slot++)
        tensor_release(operands->output_slots[slot]);
}
