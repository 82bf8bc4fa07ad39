// Chooses the text model for a request, or says which there are.
#include <stdio.h>

#include "server/text/run.h"

typedef struct {
    TextTask tasks;
    size_t count;
    char first[MODEL_NAME_SIZE], names[MESSAGE_SIZE / 2];
} Candidates;

static bool suits(const Model *model, TextTask tasks) {
    const TextModel *text = model ? model_as_text(model) : NULL;
    return text && (text->task & tasks);
}

static void consider(void *context, const Holding *holding, const ModelStatus *status) {
    Candidates *found = context;
    if (status->unloaded || !suits(holding->model, found->tasks))
        return;
    size_t length = strlen(found->names);
    snprintf(found->names + length, sizeof found->names - length, "%s%s", length ? ", " : "",
             holding->model->name);
    if (found->count++ == 0)
        memcpy(found->first, holding->model->name, sizeof found->first);
}

static Candidates candidates(Models *models, TextTask tasks) {
    // A reranker can classify too, but is not what is meant where there is a classifier.
    Candidates found = {.tasks = tasks == (TASK_RERANK | TASK_CLASSIFY) ? TASK_CLASSIFY : tasks};
    models_each(models, consider, &found);
    if (found.count == 0 && found.tasks != tasks) {
        found.tasks = tasks;
        models_each(models, consider, &found);
    }
    return found;
}

static const char *describe(TextTask tasks) {
    switch (tasks) {
    case TASK_EMBED: return "an embedding model";
    case TASK_RERANK: return "a reranker";
    case TASK_ANY: return "a text model";
    default: return "a classifier";
    }
}

static Model *refuse_kind(Model *model, TextTask tasks, Error *error) {
    const TextModel *text = model_as_text(model);
    const char *routes = !text                       ? "/v1/run"
                         : text->task == TASK_EMBED  ? "/v1/embeddings or /embed"
                         : text->task == TASK_RERANK ? "/v1/rerank or /rerank"
                                                     : "/predict";
    error_set(error, ERROR_INVALID_VALUE, "model",
              "\"%s\" is %s, but this needs %s; use %s with it", model->name,
              text ? describe(text->task) : "a model of tensors", describe(tasks), routes);
    model_release(model);
    return NULL;
}

Model *text_find_model(Models *models, const char *name, TextTask tasks, HexText *revision,
                       Error *error) {
    Model *model = name ? models_find_loaded(models, name, "model", revision, NULL, error) : NULL;
    if (model)
        return suits(model, tasks) ? model : refuse_kind(model, tasks, error);
    if (name && error->code != ERROR_NOT_FOUND && error->code != ERROR_INVALID_VALUE)
        return NULL;
    Candidates found = candidates(models, tasks);
    Candidates any = found.count ? (Candidates){0} : candidates(models, TASK_ANY);
    if (!name && (found.count == 1 || any.count == 1))
        return text_find_model(models, found.count ? found.first : any.first, tasks, revision,
                               error);
    if (found.count == 0)
        error_set(error, name || !any.count ? ERROR_NOT_FOUND : ERROR_INVALID_VALUE, "model",
                  "this needs %s, and none is loaded; start gemmd with --model ORG/NAME",
                  describe(tasks));
    else if (name)
        error_set(error, ERROR_NOT_FOUND, "model", "no model \"%.130s\" is loaded; use one of %s",
                  name, found.names);
    else
        error_set(error, ERROR_MISSING_FIELD, "model",
                  "model is required, as several would do; use one of %s", found.names);
    return NULL;
}
