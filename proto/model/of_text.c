// Puts the methods of a model around a text model.
#include "proto/model/of_text.h"

typedef struct {
    Model model;
    TextModel *text;
    ModelPort input, output;
} ModelOfText;

static bool sketch(const Model *model, Job *job, Error *error) {
    return job_start(job, model_as_text(model)->plan, error);
}

// The request's own job never runs. It only takes the rows of the jobs that its texts are cut into.
static bool start(const Model *model, JobRequest *request, Error *error) {
    return sketch(model, &request->job, error);
}

static void destroy(Model *model) {
    text_model_free(((ModelOfText *)model)->text);
}

static const ModelMethods METHODS = {"text", start, sketch, destroy};

const TextModel *model_as_text(const Model *model) {
    return model->methods == &METHODS ? ((const ModelOfText *)model)->text : NULL;
}

Model *model_read_text(const char *name, const ModelFiles *files, const TextOptions *options,
                       bool has_precision, Error *error) {
    ModelOfText *own = model_create(&METHODS, sizeof *own, name, error);
    if (!own || !(own->text = text_model_load(files, options, error))) {
        model_release((Model *)own);
        return NULL;
    }
    const TextModel *text = own->text;
    Shape texts = text->task == TASK_RERANK ? (Shape){2, {ANY_SIZE, 2}} : (Shape){1, {ANY_SIZE}};
    own->input = (ModelPort){"text", DTYPE_UINT8, texts, .is_text = true};
    own->output = (ModelPort){text->plan->graph->outputs[0].name, DTYPE_FP32,
                              .shape = {2, {ANY_SIZE, text->width}}};
    own->model.signature = (Signature){{&own->input, 1}, {&own->output, 1}};
    own->model.precision = options->precision;
    own->model.gpu_precision = has_precision ? PRECISION_FULL : model_gpu_precision(text->plan);
    own->model.weight_bytes = model_weigh(text->plan);
    return &own->model;
}
