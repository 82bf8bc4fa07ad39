// What all kinds of model share.
#include "proto/model/model.h"

#include <stdio.h>
#include <stdlib.h>

void *model_create(const ModelMethods *methods, size_t size, const char *name, Error *error) {
    Model *model = calloc(1, size);
    if (!model) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *model = (Model){methods, .references = 1};
    snprintf(model->name, sizeof model->name, "%s", name);
    return model;
}

Model *model_retain(Model *model) {
    if (model)
        atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

void model_release(Model *model) {
    if (!model || atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1)
        return;
    model->methods->destroy(model);
    free(model);
}

Precision model_gpu_precision(const Plan *plan) {
    Precision precision = PRECISION_FULL;
    for (const Node *node = plan ? plan->graph->nodes : NULL; node; node = node->next) {
        const Tensor *weights =
            node->primitive == PRIMITIVE_PRODUCT ? node->inputs[1]->root->constant : NULL;
        if (weights && dtype_bits(weights->dtype) > 16)
            return PRECISION_FULL;
        // A model that was trained in bf16 may overflow fp16.
        if (weights && precision != PRECISION_BF16)
            precision = weights->dtype == DTYPE_BF16 ? PRECISION_BF16 : PRECISION_FP16;
    }
    return precision;
}

size_t model_weigh(const Plan *plan) {
    size_t bytes = 0;
    for (const Value *value = plan->graph->constants; value; value = value->next_constant)
        bytes += value->constant ? tensor_whole_bytes(value->constant) : 0;
    return bytes;
}

bool model_admit(const Model *model, bool has_precision, const Engine *engine, Job *job,
                 size_t max_result, Error *error) {
    if (!has_precision)
        job->precision = model->precision;
    if (!engine_admit(engine, job, max_result, error))
        return false;
    if (!has_precision && model->gpu_precision && job->device != DEVICE_CPU)
        job->precision = model->gpu_precision;
    return true;
}

static void write_port(Buffer *out, const ModelPort *port) {
    buffer_open_named(out, port->name);
    buffer_printf(
        out, ",\"dtype\":\"%s\",\"shape\":", port->is_text ? "string" : dtype_name(port->dtype));
    signature_write_shape(out, &port->shape);
    buffer_append_text(out, "}");
}

static void write_ports(Buffer *out, const char *key, ModelPorts ports) {
    buffer_printf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < ports.count; i++) {
        buffer_append(out, ",", i > 0);
        write_port(out, &ports.ports[i]);
    }
    buffer_append_text(out, "]");
}

void model_write_summary(Buffer *out, const Model *model) {
    const Signature *signature = &model->signature;
    buffer_open_named(out, model->name);
    buffer_printf(out, ",\"kind\":\"%s\"", model->methods->kind);
    if (signature->inputs.count > 0) {
        buffer_append_text(out, ",\"input\":");
        write_port(out, signature->inputs.ports);
    }
    write_ports(out, "inputs", signature->inputs);
    write_ports(out, "outputs", signature->outputs);
    buffer_append_text(out, "}");
}
