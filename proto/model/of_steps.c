// Makes a model by reading its definition against a catalog.
#include "proto/model/of_steps.h"

#include <inttypes.h>

#include "proto/model/step_types.h"
#include "proto/v1/bindings.h"
#include "proto/v1/definition.h"
#include "proto/v1/steps.h"

// A job with more is not sketched, as its input would take much memory.
enum { MAX_SKETCH_VALUES = 1 << 20 };

typedef struct {
    Model model;
    StepList list;
    Definition *definition;
    Bindings *bindings;
    char input_name[VARIABLE_SIZE];
    ModelPort input, outputs[STEPS_INDICES + 1];
} ModelOfSteps;

// The request's list has the model's steps already, and maybe more.
static bool start(const Model *model, JobRequest *request, Error *error) {
    (void)model;
    return steps_lower(&request->steps, &request->job, error);
}

// The steps are typed for an input, which says what form of the weights they will want.
static bool lower_for(const Model *model, const Shape *shape, Job *job, Error *error) {
    if (shape_count(shape) > MAX_SKETCH_VALUES)
        return fail(error, ERROR_TOO_LARGE, "name",
                    "the model's input is too large to plan without a job; run one with "
                    "\"profile\": true to see its plan");
    StepList list = {.input = tensor_create(model->signature.inputs.ports->dtype, shape, error),
                     .input_field = "input"};
    if (list.input)
        memset(list.input->data, 0, tensor_bytes(list.input));
    bool lowered = list.input && steps_append(&list, model->steps, "", error) &&
                   steps_lower(&list, job, error);
    steps_clear(&list);
    return lowered;
}

// One row stands in for a declared input that is too large.
static bool sketch(const Model *model, Job *job, Error *error) {
    Shape declared = signature_fill_shape(model->signature.inputs.ports->shape, 1), row = declared;
    for (int axis = 0; axis < row.rank - 1; axis++)
        row.dims[axis] = 1;
    return lower_for(model, shape_count(&declared) > MAX_SKETCH_VALUES ? &row : &declared, job,
                     error);
}

static void destroy(Model *model) {
    ModelOfSteps *own = (ModelOfSteps *)model;
    steps_clear(&own->list);
    bindings_destroy(own->bindings);
    definition_release(own->definition);
}

// Before any other field, as a later format may have fields that are unknown here.
static bool check_format(const Field *root) {
    Field field = field_member(root, "format_version");
    int64_t version = MODEL_FORMAT_VERSION;
    return field_read_integer(&field, 1, INT32_MAX, &version) &&
           (version == MODEL_FORMAT_VERSION ||
            field_fail(&field, ERROR_INVALID_VALUE,
                       "is %" PRId64 ", and this gemmd reads %d; use a newer gemmd", version,
                       MODEL_FORMAT_VERSION));
}

static bool read_input(const Field *field, ModelOfSteps *own) {
    ModelPort *input = &own->input;
    *input = (ModelPort){own->input_name, DTYPE_FP32, .shape = {2, {ANY_SIZE, ANY_SIZE}}};
    memcpy(own->input_name, "input", sizeof "input");
    Members members;
    return !field->value || (members_read(field, KEY(NAME) | KEY(DTYPE) | KEY(SHAPE), &members) &&
                             read_variable(member(&members, KEY_NAME), own->input_name) &&
                             field_read_dtype(member(&members, KEY_DTYPE), &input->dtype) &&
                             field_read_open_shape(member(&members, KEY_SHAPE), &input->shape));
}

static bool read_fields(const JsonReader *reader, ModelOfSteps *own) {
    const KeySet keys = KEY(STEPS) | KEY(TO) | KEY(PRECISION) | KEY(INPUT) | KEY(FORMAT_VERSION);
    Field root = field_root(reader);
    Members members;
    return check_format(&root) && members_read(&root, keys, &members) &&
           members_require(&members, KEY(STEPS)) && read_input(member(&members, KEY_INPUT), own) &&
           read_steps(member(&members, KEY_STEPS), &own->list) &&
           read_list_options(&members, &own->list);
}

static bool describe(ModelOfSteps *own, Error *error) {
    Model *model = &own->model;
    ModelPort *result = &own->outputs[STEPS_RESULT];
    model->declares_width =
        own->input.shape.rank > 0 && shape_columns(&own->input.shape) != ANY_SIZE;
    if (!steps_infer_ports(&own->list, &own->input, result, error))
        return false;
    result->name = "output";
    own->outputs[STEPS_INDICES] = (ModelPort){"indices", DTYPE_INT64, .shape = result->shape};
    model->signature =
        (Signature){{&own->input, 1}, {own->outputs, steps_top_k(&own->list) ? 2 : 1}};
    model->precision = own->list.precision;
    model->steps = &own->list;
    model->text = (Body){.bytes = own->definition->text.bytes, .size = own->definition->text.size};
    return true;
}

static bool bind(ModelOfSteps *own, const Bindings *earlier, const Catalog *catalog, Error *error) {
    own->bindings = bindings_open(earlier, catalog, error);
    if (!own->bindings)
        return false;
    Catalog noting = bindings_catalog(own->bindings);
    JsonReader reader = {.document = own->definition->document,
                         .catalog = &noting,
                         .bindings = own->bindings,
                         .error = error};
    if (!read_fields(&reader, own) || !bindings_close(own->bindings, error))
        return false;
    own->model.weight_bytes = bindings_bytes(own->bindings);
    return true;
}

static Model *create(const char *name, Definition *definition, const Bindings *earlier,
                     const Catalog *catalog, Error *error) {
    static const ModelMethods METHODS = {"steps", start, sketch, destroy};
    ModelOfSteps *own = model_create(&METHODS, sizeof *own, name, error);
    if (!own)
        return NULL;
    own->definition = definition_retain(definition);
    if (bind(own, earlier, catalog, error) && describe(own, error))
        return &own->model;
    model_release(&own->model);
    return NULL;
}

Model *model_read(const char *name, Body body, const Catalog *catalog, Error *error) {
    Definition *definition = definition_parse(body, error);
    Model *model = definition ? create(name, definition, NULL, catalog, error) : NULL;
    definition_release(definition);
    return model;
}

Model *model_follow(Model *model, const Catalog *catalog, Error *error) {
    const ModelOfSteps *own = (const ModelOfSteps *)model;
    return bindings_hold(own->bindings, catalog)
               ? model_retain(model)
               : create(model->name, own->definition, own->bindings, catalog, error);
}

static const Tensor *first_version(const Tensor *tensor) {
    return tensor->origin ? tensor->origin : tensor;
}

bool model_has_new_weights(const Model *model, const Model *old) {
    for (size_t i = 0; i < model->steps->step_count; i++) {
        const Step *step = &model->steps->steps[i], *before = &old->steps->steps[i];
        if (step->op == OP_MATMUL &&
            first_version(step->operand.tensor) != first_version(before->operand.tensor))
            return true;
    }
    return false;
}
