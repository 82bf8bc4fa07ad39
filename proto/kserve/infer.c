// Holds an inference call to the signature of its model.
#include "proto/kserve/infer.h"

#include "compute/base/checked.h"
#include "compute/base/pace.h"

const char *const V1_FIELDS[] = {"top_k",      "k",        "largest", "allow",     "deny",
                                 "mask",       "steps",    "to",      "precision", "scale",
                                 "zero_point", "axis",     "block",   "row_bytes", "trans_a",
                                 "normalize",  "quantize", NULL};

static bool is_given(JobRequest *request, size_t index) {
    return *request_input(request, index) || request->texts.inputs;
}

bool infer_find_input(JobRequest *request, const char *name, const char *field, size_t *index,
                      Error *error) {
    ModelPorts inputs = request->model->signature.inputs;
    FieldPath path = field_path(field, "name");
    *index = ports_find(inputs, name);
    if (*index == inputs.count && inputs.count == 1)
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s is \"%.130s\", but the model's input is \"%s\"", path.text, name,
                    inputs.ports->name);
    if (*index == inputs.count)
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s is \"%.130s\", which is not an input of the model; %s", path.text, name,
                    ports_advise(inputs, name).text);
    return !is_given(request, *index) || fail(error, ERROR_INVALID_VALUE, path.text,
                                              "%s gives \"%.130s\" a second time", path.text, name);
}

bool infer_check_input(const Model *model, size_t index, const Array *type, const char *field,
                       Error *error) {
    const ModelPort *port = &model->signature.inputs.ports[index];
    if (!model->steps)
        return infer_check_dtype("input", port->dtype, false, error) &&
               port_check_type(port, type->dtype, &type->shape, field, error);
    // The steps would broadcast a column where a row was meant.
    size_t width = shape_columns(&port->shape);
    FieldPath path = field_path(field, "shape");
    return !model->declares_width || shape_columns(&type->shape) == width ||
           fail(error, ERROR_SHAPE_MISMATCH, path.text,
                "%s is %s, but the model's input has a last axis of %zu", path.text,
                shape_text(&type->shape).text, width);
}

static bool can_rank(const Model *model, size_t index) {
    const ModelPort *port = &model->signature.outputs.ports[index];
    return model->steps ? index == STEPS_RESULT : !port->is_text && port->shape.rank != 0;
}

bool infer_ask_for(Infer *infer, const Model *model, const char *name, Output output,
                   const char *field, Error *error) {
    ModelPorts outputs = model->signature.outputs;
    FieldPath path = field_path(field, "name");
    output.index = ports_find(outputs, name);
    if (output.index == outputs.count && model->steps && strcmp(name, "indices") == 0)
        return fail(error, ERROR_INVALID_VALUE, "outputs",
                    "outputs asks for \"indices\", which only a model that ends in top_k has");
    if (output.index == outputs.count)
        return fail(error, ERROR_INVALID_VALUE, path.text, "%s is \"%.80s\", which is unknown; %s",
                    path.text, name, ports_advise(outputs, name).text);
    for (size_t i = 0; i < infer_output_count(infer); i++)
        if (infer_output(infer, i)->index == output.index)
            return fail(error, ERROR_INVALID_VALUE, path.text,
                        "%s asks for \"%.80s\" a second time", path.text, name);
    if (output.classes && !can_rank(model, output.index)) {
        path = field_path(field, "parameters.classification");
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s cannot rank %.80s; ask for it on an output of scores", path.text, name);
    }
    buffer_append(&infer->outputs, &output, sizeof output);
    return !infer->outputs.failed || fail_out_of_memory(error);
}

void infer_set_schedule(const Infer *infer, JobRequest *request, int64_t priority,
                        int64_t timeout_us) {
    request->priority = priority ? (int)size_min(priority, LOWEST_PRIORITY) : DEFAULT_PRIORITY;
    request->timeout_us = timeout_us ? timeout_us : DEFAULT_TIMEOUT_MS * INT64_C(1000);
    if (infer->deadline_us && (!timeout_us || infer->deadline_us < request->timeout_us))
        request->timeout_us = infer->deadline_us;
    pace_rank(request->priority, request->timeout_us);
}

static bool check_all_given(JobRequest *request, Error *error) {
    ModelPorts inputs = request->model->signature.inputs;
    for (size_t i = 0; i < inputs.count; i++)
        if (!is_given(request, i))
            return fail(error, ERROR_MISSING_FIELD, "inputs",
                        "inputs lacks \"%.130s\", which the model needs", inputs.ports[i].name);
    return true;
}

bool infer_choose_outputs(Infer *infer, JobRequest *request, Error *error) {
    const Model *model = request->model;
    ModelPorts ports = model->signature.outputs;
    if (!check_all_given(request, error))
        return false;
    bool wants_all = infer_output_count(infer) == 0;
    for (size_t i = 0; wants_all && i < ports.count; i++)
        buffer_append(&infer->outputs, &(Output){i, infer->binary, 0}, sizeof(Output));
    if (infer->outputs.failed)
        return fail_out_of_memory(error);
    size_t classes = 0;
    request->encoding = ENCODING_BINARY;
    for (size_t i = 0; i < infer_output_count(infer); i++) {
        const Output *output = infer_output(infer, i);
        const ModelPort *port = &ports.ports[output->index];
        if (!model->steps && !infer_check_dtype("result", port->dtype, false, error))
            return false;
        if (!output->binary || output->classes || port->is_text)
            request->encoding = ENCODING_JSON;
        classes = size_max(classes, output->classes);
    }
    if (classes == 0 || !model->steps || steps_top_k(model->steps))
        return true;
    Step *step = steps_add(&request->steps, OP_TOP_K, "classification", error);
    if (step)
        step->top_k.k = classes;
    return step;
}

bool infer_check_dtype(const char *part, DType dtype, bool quantised, Error *error) {
    return (!quantised && DTYPES[dtype].kserve) ||
           fail(error, ERROR_INVALID_VALUE, NULL,
                "the model's %s is %s%s, which KServe cannot carry; use /v1/run, or give the model "
                "a plain dtype there, such as fp16",
                part, quantised ? "quantised " : "", dtype_name(dtype));
}

bool infer_check_result(const JobRequest *request, Error *error) {
    const StepList *list = &request->steps;
    if (!request->model->steps)
        return true;
    const ValueType *type = &list->steps[list->step_count - 1].result;
    return infer_check_dtype("result", type->dtype, type_is_quantised(type), error);
}

void infer_clear(Infer *infer) {
    buffer_clear(&infer->id);
    buffer_clear(&infer->outputs);
}
