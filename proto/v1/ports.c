// Matches what a job gives and asks for with the signature of its model.
#include "proto/v1/ports.h"

#include "compute/base/memory.h"
#include "proto/json/loader.h"
#include "proto/model/model.h"
#include "proto/v1/tensors.h"

static bool read_input(const Field *field, JobRequest *request, size_t index) {
    const ModelPort *port = &request->model->signature.inputs.ports[index];
    Tensor **tensor = request_input(request, index);
    if (request->model->steps)
        return read_tensor(field, DTYPE_NONE, tensor);
    if (port->is_text)
        return field_fail(field, ERROR_INVALID_VALUE,
                          "is for a model that takes text; use /v1/embeddings, /v1/rerank, "
                          "/predict or KServe");
    if (!read_tensor(field, port->dtype, tensor))
        return false;
    if (tensor_is_quantised(*tensor))
        return field_fail(field, ERROR_INVALID_VALUE,
                          "has a scale or a zero_point, but the model takes plain %s",
                          dtype_name(port->dtype));
    return port_check_type(port, (*tensor)->dtype, &(*tensor)->shape, field_spell(field).text,
                           field->reader->error);
}

static bool read_named_inputs(const Field *object, JobRequest *request) {
    ModelPorts inputs = request->model->signature.inputs;
    if (!json_is_object(object->value))
        return field_fail_type(object, "an object of tensors by name, such as {\"input\": [[1]]}");
    for (void *pair = json_object_iter(object->value); pair;
         pair = json_object_iter_next(object->value, pair)) {
        Field field = field_member(object, json_object_iter_key(pair));
        if (ports_find(inputs, field.name) == inputs.count)
            return field_fail(&field, ERROR_UNKNOWN_FIELD, "is not an input of the model; %s",
                              ports_advise(inputs, field.name).text);
    }
    for (size_t i = 0; i < inputs.count; i++) {
        Field field;
        if (!field_require(object, inputs.ports[i].name, &field) || !read_input(&field, request, i))
            return false;
    }
    return true;
}

static bool read_only_input(const Field *x, JobRequest *request) {
    ModelPorts inputs = request->model->signature.inputs;
    return inputs.count == 1
               ? read_input(x, request, 0)
               : field_fail(x, ERROR_INVALID_VALUE,
                            "serves a model with one input, and this has %zu; give them by name in "
                            "\"inputs\", as GET /v1/models/%s lists them",
                            inputs.count, request->model->name);
}

static bool want_outputs(const Field *field, const json_t *names, JobRequest *request) {
    ModelPorts outputs = request->model->signature.outputs;
    if (json_array_size(names) == 0)
        return field_fail_type(field, "a list of one or more names");
    if (!(request->wanted = memory_alloc_zeroed(outputs.count * sizeof(bool))))
        return fail_out_of_memory(field->reader->error);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return field_fail_type(field, "a list of one or more names");
        size_t index = ports_find(outputs, name);
        if (index == outputs.count)
            return field_fail(field, ERROR_INVALID_VALUE,
                              "has \"%.80s\", which is not an output of the model; %s", name,
                              ports_advise(outputs, name).text);
        request->wanted[index] = true;
    }
    return true;
}

static bool read_outputs(const Field *field, JobRequest *request) {
    if (!field->value)
        return true;
    // A list without objects was left in the text.
    const Span *span = field_span(field);
    bool is_list = span && span->kind == SPAN_ARRAY && span->end - span->start <= MAX_SKELETON;
    json_t *names = is_list ? loader_parse(span->start, span->end - span->start, 0, NULL) : NULL;
    bool done = want_outputs(field, names, request);
    json_decref(names);
    return done;
}

bool read_ports(const Members *members, JobRequest *request) {
    bool by_name = members->present & KEY(INPUTS);
    request->names_outputs = members->present & (KEY(INPUTS) | KEY(OUTPUTS));
    request->steps.input_field = by_name ? "inputs" : "x";
    return (by_name ? members_forbid(members, KEY(X),
                                     "cannot stand beside \"inputs\"; leave one out") &&
                          read_named_inputs(member(members, KEY_INPUTS), request)
                    : read_only_input(member(members, KEY_X), request)) &&
           read_outputs(member(members, KEY_OUTPUTS), request);
}

Field first_input(const Members *members, const JobRequest *request) {
    ModelPorts inputs = request->model->signature.inputs;
    return members->present & KEY(INPUTS) && inputs.count > 0
               ? field_member(member(members, KEY_INPUTS), inputs.ports->name)
               : *member(members, KEY_X);
}
