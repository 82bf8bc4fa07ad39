// Puts the methods of a model around what the ONNX reader makes.
#include "proto/model/of_onnx.h"

#include "compute/base/memory.h"

// A plan that is built for one job may also compute a part of it, however long that takes.
static const double ADMIT_US_PER_STAGE = 0.1, BUILD_US = 1000;

typedef struct {
    Model model;
    OnnxModel *onnx;
    ModelPort *ports;
} ModelOfOnnx;

static const OnnxModel *onnx_of(const Model *model) {
    return ((const ModelOfOnnx *)model)->onnx;
}

static bool start(const Model *model, JobRequest *request, Error *error) {
    Plan *plan = onnx_plan(onnx_of(model), request->inputs, error);
    bool started = plan && job_start(&request->job, plan, error);
    plan_release(plan);
    for (size_t i = 0; started && i < model->signature.inputs.count; i++)
        request->job.inputs[i] = tensor_retain(request->inputs[i]);
    return started;
}

static bool sketch(const Model *model, Job *job, Error *error) {
    Plan *plan = onnx_of(model)->plan;
    return plan ? job_start(job, plan, error)
                : fail(error, ERROR_NOT_FOUND, "name",
                       "the model \"%s\" is planned anew for each job, as its sizes depend on its "
                       "inputs; run one with \"profile\": true to see its plan",
                       model->name);
}

static void destroy(Model *model) {
    ModelOfOnnx *own = (ModelOfOnnx *)model;
    onnx_release(own->onnx);
    memory_free(own->ports);
}

static ModelPorts describe(ModelPort *ports, const OnnxPort *read, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ports[i] = (ModelPort){read[i].name, read[i].dtype, .is_text = read[i].labels};
        Shape *shape = &ports[i].shape;
        shape->rank = read[i].rank == ONNX_OPEN ? ANY_RANK : read[i].rank;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] =
                read[i].sizes[axis] == ONNX_OPEN ? ANY_SIZE : (size_t)read[i].sizes[axis];
    }
    return (ModelPorts){ports, count};
}

static bool fill(ModelOfOnnx *own, const OnnxSource *source, const Precision *precision,
                 Error *error) {
    const OnnxModel *onnx = own->onnx = onnx_read(source, error);
    if (!onnx)
        return false;
    own->ports = memory_alloc((onnx->input_count + onnx->output_count) * sizeof *own->ports);
    if (!own->ports)
        return fail_out_of_memory(error);
    Model *model = &own->model;
    model->signature.inputs = describe(own->ports, onnx->inputs, onnx->input_count);
    model->signature.outputs =
        describe(own->ports + onnx->input_count, onnx->outputs, onnx->output_count);
    model->precision = precision ? *precision : PRECISION_FULL;
    model->gpu_precision = precision ? PRECISION_FULL : model_gpu_precision(onnx->plan);
    model->weight_bytes = onnx->plan ? model_weigh(onnx->plan) : onnx->weight_bytes;
    model->start_us = onnx->plan ? ADMIT_US_PER_STAGE * (double)onnx->plan->stage_count : BUILD_US;
    return true;
}

Model *model_read_onnx(const char *name, const OnnxSource *source, const Precision *precision,
                       Error *error) {
    static const ModelMethods METHODS = {"onnx", start, sketch, destroy};
    ModelOfOnnx *own = model_create(&METHODS, sizeof *own, name, error);
    if (own && fill(own, source, precision, error))
        return &own->model;
    model_release((Model *)own);
    return NULL;
}
