// Makes a model by reading its definition against a catalog.
#include "proto/v1/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/v1/bindings.h"
#include "proto/v1/definition.h"
#include "proto/v1/steps.h"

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

static bool read_input(const Field *field, Signature *signature) {
    *signature = (Signature){"input", DTYPE_FP32, .input_shape = {2, {ANY_SIZE, ANY_SIZE}}};
    Members members;
    return !field->value ||
           (members_read(field, KEY(NAME) | KEY(DTYPE) | KEY(SHAPE), &members) &&
            read_variable(member(&members, KEY_NAME), signature->input_name) &&
            field_read_dtype(member(&members, KEY_DTYPE), &signature->input_dtype) &&
            field_read_open_shape(member(&members, KEY_SHAPE), &signature->input_shape));
}

static bool read_fields(const JsonReader *reader, Model *model) {
    const KeySet keys = KEY(STEPS) | KEY(TO) | KEY(PRECISION) | KEY(INPUT) | KEY(FORMAT_VERSION);
    Field root = field_root(reader);
    Members members;
    return check_format(&root) && members_read(&root, keys, &members) &&
           members_require(&members, KEY(STEPS)) &&
           read_input(member(&members, KEY_INPUT), &model->signature) &&
           read_steps(member(&members, KEY_STEPS), &model->list) &&
           read_list_options(&members, &model->list);
}

static bool bind(Model *model, const Bindings *earlier, const Catalog *catalog, Error *error) {
    model->bindings = bindings_open(earlier, catalog, error);
    if (!model->bindings)
        return false;
    Catalog noting = bindings_catalog(model->bindings);
    JsonReader reader = {.document = model->definition->document,
                         .catalog = &noting,
                         .bindings = model->bindings,
                         .error = error};
    return read_fields(&reader, model) && bindings_close(model->bindings, error) &&
           signature_infer(&model->signature, &model->list, error);
}

static Model *create(const char *name, Definition *definition, const Bindings *earlier,
                     const Catalog *catalog, Error *error) {
    Model *model = malloc(sizeof *model);
    if (!model) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *model = (Model){.text = {.bytes = definition->text.bytes, .size = definition->text.size},
                     .definition = definition_retain(definition),
                     .references = 1};
    snprintf(model->name, sizeof model->name, "%s", name);
    if (bind(model, earlier, catalog, error))
        return model;
    model_release(model);
    return NULL;
}

Model *model_read(const char *name, Body body, const Catalog *catalog, Error *error) {
    Definition *definition = definition_parse(body, error);
    Model *model = definition ? create(name, definition, NULL, catalog, error) : NULL;
    definition_release(definition);
    return model;
}

Model *model_follow(Model *model, const Catalog *catalog, Error *error) {
    return bindings_hold(model->bindings, catalog)
               ? model_retain(model)
               : create(model->name, model->definition, model->bindings, catalog, error);
}

static const Tensor *first_version(const Tensor *tensor) {
    return tensor->origin ? tensor->origin : tensor;
}

bool model_has_new_weights(const Model *model, const Model *old) {
    for (size_t i = 0; i < model->list.step_count; i++) {
        const Step *step = &model->list.steps[i], *before = &old->list.steps[i];
        if (step->op == OP_MATMUL &&
            first_version(step->operand.tensor) != first_version(before->operand.tensor))
            return true;
    }
    return false;
}

Model *model_retain(Model *model) {
    if (model)
        atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

void model_release(Model *model) {
    if (!model || atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1)
        return;
    steps_clear(&model->list);
    bindings_destroy(model->bindings);
    definition_release(model->definition);
    free(model);
}

bool model_apply(const Model *model, StepList *list, Error *error) {
    return steps_append(list, &model->list, "model", error);
}

static void write_port(Buffer *out, const char *name, DType dtype, const Shape *shape) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"dtype\":\"%s\",\"shape\":", dtype_name(dtype));
    signature_write_shape(out, shape);
    buffer_append_text(out, "}");
}

void model_write_summary(Buffer *out, const Model *model) {
    const Signature *signature = &model->signature;
    buffer_open_named(out, model->name);
    buffer_append_text(out, ",\"input\":");
    write_port(out, signature->input_name, signature->input_dtype, &signature->input_shape);
    buffer_append_text(out, ",\"outputs\":[");
    write_port(out, OUTPUT_NAMES[OUTPUT_VALUES], signature->output_dtype, &signature->output_shape);
    if (signature->has_indices) {
        buffer_append_text(out, ",");
        write_port(out, OUTPUT_NAMES[OUTPUT_INDICES], DTYPE_INT64, &signature->output_shape);
    }
    buffer_append_text(out, "]}");
}
