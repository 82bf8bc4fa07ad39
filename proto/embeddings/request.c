// Each kind of request is a row: the models that it suits, its fields, and how to read its inputs.
// A field has one meaning in every dialect that has it.
#include "proto/embeddings/request.h"

#include <stdio.h>
#include <strings.h>

#include "compute/base/checked.h"
#include "proto/embeddings/inputs.h"
#include "proto/text/nearest.h"

#define CUTTING "truncate", "truncation_direction"

enum { MAX_FIELDS = 12 };

static const struct {
    TextTask tasks;
    const char *inputs;
    bool (*read_inputs)(const Field *root, const Field *inputs, TextRequest *request);
    const char *fields[MAX_FIELDS];
} ASKS[] = {
    [ASK_OPENAI_EMBEDDINGS] = {TASK_EMBED,
                               "input",
                               inputs_read_texts,
                               {"input", "model", "encoding_format", "dimensions", "user",
                                "prompt_name", CUTTING}},
    [ASK_COHERE_RERANK] = {TASK_RERANK,
                           "documents",
                           inputs_read_documents,
                           {"query", "documents", "model", "top_n", "return_documents",
                            "max_tokens_per_doc", "raw_scores", CUTTING}},
    [ASK_EMBED] = {TASK_EMBED,
                   "inputs",
                   inputs_read_texts,
                   {"inputs", "model", "normalize", "prompt_name", "dimensions", CUTTING,
                    "parameters"}},
    [ASK_RERANK] = {TASK_RERANK,
                    "texts",
                    inputs_read_documents,
                    {"query", "texts", "model", "raw_scores", "return_text", CUTTING}},
    [ASK_PREDICT] = {TASK_RERANK | TASK_CLASSIFY,
                     "inputs",
                     inputs_read_sequences,
                     {"inputs", "model", "raw_scores", "top_k", "function_to_apply", CUTTING,
                      "parameters"}},
    [ASK_SIMILARITY] = {TASK_EMBED,
                        "inputs",
                        inputs_read_comparison,
                        {"inputs", "model", "prompt_name", CUTTING, "parameters"}},
    [ASK_TOKENIZE] = {TASK_ANY,
                      "inputs",
                      inputs_read_texts,
                      {"inputs", "model", "add_special_tokens", "prompt_name"}},
    [ASK_BY_KIND] = {.tasks = TASK_ANY},
};

typedef struct {
    TextRequest *request;
    Field root, parameters; // InferenceClient may put any option under "parameters"
} Reading;

static bool check_fields(const Field *object, const char *const *known) {
    const char *name;
    json_t *value;
    json_object_foreach(object->value, name, value) {
        size_t i = 0;
        while (known[i] && strcmp(known[i], name) != 0)
            i++;
        Field field = field_member(object, name);
        if (!known[i] && field.value)
            return field_fail(&field, ERROR_UNKNOWN_FIELD, "is not a field of this route; %s",
                              advise_on_names(nearest_name(name, known, i), known, i).text);
    }
    return true;
}

static Field option(const Reading *reading, const char *name) {
    Field field = field_member(&reading->parameters, name);
    return field.value ? field : field_member(&reading->root, name);
}

// These leave `result` as it is if the option is absent.

static bool read_flag(const Reading *reading, const char *name, bool *result) {
    Field field = option(reading, name);
    *result = field.value ? json_is_true(field.value) : *result;
    return !field.value || json_is_boolean(field.value) ||
           piece_refuse(piece_of(&field), "true or false");
}

static bool read_count(const Reading *reading, const char *name, size_t most, size_t *result) {
    Field field = option(reading, name);
    int64_t count = (int64_t)*result;
    if (piece_is_text(piece_of(&field)))
        return piece_refuse(piece_of(&field), "a number");
    bool done = field_read_integer(&field, 1, (int64_t)most, &count);
    *result = (size_t)count;
    return done;
}

static bool read_name(const Reading *reading, const char *name, const char **result) {
    Field field = option(reading, name);
    Source text = {.bytes = *result};
    if (field.value && !piece_read_text(piece_of(&field), &reading->request->pool, &text))
        return false;
    *result = text.bytes;
    return !field.value || strlen(text.bytes) == text.size ||
           piece_refuse(piece_of(&field), "a name");
}

static bool read_choice(const Reading *reading, const char *name, const char *const *choices,
                        size_t count, int *result) {
    const char *given = NULL;
    if (!read_name(reading, name, &given))
        return false;
    for (size_t i = 0; given && i < count; i++)
        if (choices[i] && strcasecmp(given, choices[i]) == 0) {
            *result = (int)i;
            return true;
        }
    Field field = option(reading, name);
    return !given || field_fail(&field, ERROR_INVALID_VALUE, "is \"%.40s\"; use one of %s", given,
                                list_names(choices, count).text);
}

static bool read_prompt(const Reading *reading, const TextModel *model, const Prompt **prompt) {
    const char *name = NULL, *known[MAX_FIELDS];
    if (!read_name(reading, "prompt_name", &name))
        return false;
    bool has_default = reading->request->ask != ASK_TOKENIZE;
    *prompt = has_default && !name ? model->default_prompt : NULL;
    for (size_t i = 0; name && i < model->prompt_count; i++) {
        if (strcmp(name, model->prompts[i].name) == 0)
            *prompt = &model->prompts[i];
        known[size_min(i, MAX_FIELDS - 1)] = model->prompts[i].name;
    }
    Field field = option(reading, "prompt_name");
    return !name || *prompt ||
           field_fail(&field, ERROR_INVALID_VALUE, "is \"%.40s\", but the model's prompts are: %s",
                      name,
                      model->prompt_count
                          ? list_names(known, size_min(model->prompt_count, MAX_FIELDS)).text
                          : "none");
}

static bool read_rules(const Reading *reading, const TextModel *model, TextRules *rules) {
    static const char *const SIDES[] = {[CUT_RIGHT] = "right", [CUT_LEFT] = "left"};
    bool cuts = true, adds_special_tokens = true;
    int side = CUT_AS_MODEL;
    if (!read_flag(reading, "truncate", &cuts) ||
        !read_choice(reading, "truncation_direction", SIDES, COUNT_OF(SIDES), &side) ||
        !read_flag(reading, "add_special_tokens", &adds_special_tokens))
        return false;
    *rules = (TextRules){.cut = cuts ? (CutSide)side : CUT_NEVER,
                         .is_verbatim = reading->request->ask == ASK_TOKENIZE,
                         .omits_special_tokens = !adds_special_tokens};
    return read_count(reading, "max_tokens_per_doc", INT32_MAX, &rules->max_pair_tokens) &&
           read_prompt(reading, model, &rules->prompt);
}

static bool read_answer_form(const Reading *reading, const TextModel *model) {
    static const char *const FORMATS[] = {"float", "base64"};
    static const char *const FUNCTIONS[] = {NULL, "none", "sigmoid", "softmax"};
    TextRequest *request = reading->request;
    int format = 0, scoring = SCORES_BY_MODEL;
    bool is_raw = false;
    request->dimensions = model->width;
    request->best = INT32_MAX;
    request->normalises = true;
    bool done = read_choice(reading, "encoding_format", FORMATS, COUNT_OF(FORMATS), &format) &&
                read_count(reading, "dimensions", model->width, &request->dimensions) &&
                read_flag(reading, "normalize", &request->normalises) &&
                read_count(reading, "top_n", INT32_MAX, &request->best) &&
                read_count(reading, "top_k", INT32_MAX, &request->best) &&
                read_flag(reading, "return_documents", &request->returns_texts) &&
                read_flag(reading, "return_text", &request->returns_texts) &&
                read_flag(reading, "raw_scores", &is_raw) &&
                read_choice(reading, "function_to_apply", FUNCTIONS, COUNT_OF(FUNCTIONS), &scoring);
    request->is_base64 = format == 1;
    request->scoring = is_raw ? SCORES_RAW : (Scoring)scoring;
    return done;
}

static bool has(const Field *object, const char *name) {
    return field_member(object, name).value;
}

// As far as the body alone tells.
static Ask refine(Ask ask, const Field *root) {
    Field inputs = field_member(root, "inputs");
    if ((ask == ASK_RERANK || ask == ASK_BY_KIND) && has(root, "documents"))
        return ASK_COHERE_RERANK;
    if (ask == ASK_BY_KIND && has(root, "query"))
        return ASK_RERANK;
    return ask == ASK_BY_KIND && has(&inputs, "source_sentence") ? ASK_SIMILARITY : ask;
}

static bool read_request(const JsonReader *reader, FindTextModel *find, void *context,
                         TextRequest *request) {
    Reading reading = {.request = request, .root = field_root(reader)};
    const Field *root = &reading.root;
    if (!json_is_object(root->value))
        return piece_refuse(piece_of(root), "an object");
    reading.parameters = field_member(root, "parameters");
    if (reading.parameters.value && !json_is_object(reading.parameters.value))
        return piece_refuse(piece_of(&reading.parameters), "an object");
    request->ask = refine(request->ask, root);

    const char *name = "";
    if (!read_name(&reading, "model", &name) ||
        !(request->model =
              find(context, *name ? name : NULL, ASKS[request->ask].tasks, reader->error)))
        return false;
    request->model_name = *name ? name : request->model->name;
    const TextModel *model = model_as_text(request->model);
    if (request->ask == ASK_BY_KIND)
        request->ask = model->task == TASK_EMBED ? ASK_EMBED : ASK_PREDICT;

    Field inputs;
    request->field = ASKS[request->ask].inputs;
    return check_fields(root, ASKS[request->ask].fields) &&
           check_fields(&reading.parameters, ASKS[request->ask].fields) &&
           read_rules(&reading, model, &request->rules) && read_answer_form(&reading, model) &&
           field_require(root, request->field, &inputs) &&
           ASKS[request->ask].read_inputs(root, &inputs, request);
}

bool text_request_read(Body body, FindTextModel *find, void *context, TextRequest *request,
                       Error *error) {
    JsonReader reader = {.error = error};
    bool done = document_parse_texts(&reader.document, body.bytes, body.size, error) &&
                read_request(&reader, find, context, request);
    document_clear(&reader.document);
    return done;
}

void text_request_clear(TextRequest *request) {
    model_release(request->model);
    pool_free(&request->pool);
    *request = (TextRequest){.ask = request->ask};
}
