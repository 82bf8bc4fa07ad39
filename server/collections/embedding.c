// The texts that name one model and prompt make one run. Their vectors then point into its rows.
#include "server/collections/embedding.h"

static const GivenVector *first_text(const QdrantRequest *request) {
    for (size_t i = 0; request->vectors && i < request->count; i++)
        if (!request->vectors[i].values)
            return &request->vectors[i];
    return NULL;
}

bool embedding_is_needed(const QdrantRequest *request) {
    return first_text(request);
}

static bool runs_with(const GivenVector *a, const GivenVector *b) {
    return a->text && strcmp(a->model, b->model) == 0 && !a->prompt_name == !b->prompt_name &&
           (!a->prompt_name || strcmp(a->prompt_name, b->prompt_name) == 0);
}

static void on_embedded(TextRun *run) {
    Embedding *embedding = run->context;
    const QdrantRequest *request = embedding->request;
    if (run->error.code) {
        *embedding->error = run->error;
        embedding->on_done(embedding->context);
        return;
    }
    const float *row = run->result.rows->data;
    embedding->rows[embedding->rows_count++] = tensor_retain(run->result.rows);
    for (GivenVector *vector = request->vectors; vector < request->vectors + request->count;
         vector++) {
        if (runs_with(vector, embedding->first)) {
            vector->values = row;
            vector->width = embedding->width;
            row += embedding->width;
        }
    }
    embedding_start(embedding);
}

static bool choose_model(Embedding *embedding, const Prompt **prompt) {
    const GivenVector *first = embedding->first;
    const QdrantRequest *request = embedding->request;
    size_t index = (size_t)(first - request->vectors);
    Error *error = embedding->error;
    if (embedding->rows_count == MAX_EMBEDDERS)
        return qdrant_refuse_vector(request, index, error, ERROR_INVALID_VALUE,
                                    "is over the limit of %d models and prompts in a request",
                                    MAX_EMBEDDERS);
    model_release(embedding->model);
    embedding->model =
        text_find_model(embedding->service->models, first->model, TASK_EMBED, NULL, error);
    // A 404 would read as if the collection were missing.
    if (!embedding->model)
        return qdrant_refuse_vector(request, index, error,
                                    error->code == ERROR_NOT_FOUND ? ERROR_INVALID_VALUE
                                                                   : error->code,
                                    "cannot be embedded: %s", error->message);
    usage_name(embedding->usage, SUBJECT_MODEL, embedding->model->name);
    const TextModel *text = model_as_text(embedding->model);
    if (text->width != embedding->width)
        return qdrant_refuse_vector(request, index, error, ERROR_SHAPE_MISMATCH,
                                    "would have %zu values from its model, but the collection's "
                                    "vectors have %zu",
                                    text->width, embedding->width);
    *prompt = first->prompt_name ? NULL : text->default_prompt;
    for (size_t i = 0; first->prompt_name && i < text->prompt_count; i++)
        if (strcmp(first->prompt_name, text->prompts[i].name) == 0)
            *prompt = &text->prompts[i];
    return *prompt || !first->prompt_name ||
           qdrant_refuse_vector(request, index, error, ERROR_INVALID_VALUE,
                                "names the prompt \"%.100s\", which its model lacks",
                                first->prompt_name);
}

static bool prepare_run(Embedding *embedding) {
    QdrantRequest *request = embedding->request;
    TextRun *run = &embedding->run;
    TextRules rules = {0};
    TextInput *inputs = pool_alloc(&request->pool, request->count * sizeof *inputs);
    if (!(inputs || fail_out_of_memory(embedding->error)) ||
        !choose_model(embedding, &rules.prompt))
        return false;
    *run = (TextRun){embedding->model,
                     inputs,
                     .rules = rules,
                     "texts",
                     .usage = embedding->usage,
                     .on_done = on_embedded,
                     .context = embedding};
    for (GivenVector *vector = request->vectors; vector < request->vectors + request->count;
         vector++)
        if (runs_with(vector, embedding->first))
            inputs[run->count++].text = (Source){.bytes = vector->text, .size = vector->text_size};
    return true;
}

void embedding_start(Embedding *embedding) {
    text_run_clear(&embedding->run);
    embedding->first = first_text(embedding->request);
    if (embedding->first && prepare_run(embedding))
        text_run_start(embedding->service, &embedding->run);
    else
        embedding->on_done(embedding->context);
}

void embedding_cancel(Embedding *embedding) {
    text_run_cancel(&embedding->run);
}

void embedding_clear(Embedding *embedding) {
    text_run_clear(&embedding->run);
    model_release(embedding->model);
    for (size_t i = 0; i < embedding->rows_count; i++)
        tensor_release(embedding->rows[i]);
}
