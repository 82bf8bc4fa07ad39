// Loads a text model. Its settings come first, so that a refusal costs no download of weights.
#include "proto/transformers/text_model.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/run/engine.h"
#include "proto/transformers/network.h"

typedef struct {
    const ModelFiles *files;
    const TextOptions *options;
    TextModel *model;
    Error *error;
    Setting config, library_config;
    Architecture architecture;
    Modules modules;
    Checkpoint weights;
} Loading;

static void *allocate(Loading *loading, size_t bytes) {
    void *block = pool_alloc(&loading->model->pool, bytes);
    if (!block)
        error_set_out_of_memory(loading->error);
    return block;
}

static const char *keep(Loading *loading, const char *text, size_t size) {
    char *copy = allocate(loading, size + 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

static bool load_tokeniser(Loading *loading) {
    TextModel *model = loading->model;
    Source texts[TOKENISER_FILE_COUNT] = {0};
    bool done = true;
    for (size_t i = 0; done && i < TOKENISER_FILE_COUNT; i++)
        if (i != TOKENISER_VOCAB || !texts[TOKENISER_JSON].bytes)
            done = files_load(loading->files, TOKENISER_FILE_NAMES[i], &texts[i], loading->error);
    model->tokeniser = done ? tokeniser_read(texts, loading->error) : NULL;
    for (size_t i = 0; i < TOKENISER_FILE_COUNT; i++)
        memory_free((void *)texts[i].bytes);
    if (!model->tokeniser)
        return false;
    const TokeniserFacts *facts = tokeniser_facts(model->tokeniser);
    model->type_count = facts->withholds_types ? 1 : loading->architecture.types;
    size_t ids = facts->id_count;
    return ids <= model->id_count ||
           fail(
               loading->error, ERROR_INVALID_DATA, NULL,
               "the tokeniser has %zu tokens, but vocab_size in config.json is %zu: they belong to "
               "different models",
               ids, model->id_count);
}

static bool choose_limit(Loading *loading) {
    const TokeniserFacts *facts = tokeniser_facts(loading->model->tokeniser);
    size_t longest = loading->architecture.longest, asked = loading->options->max_tokens;
    size_t own =
        loading->modules.max_tokens ? loading->modules.max_tokens : facts->model_max_length;
    size_t limit = asked ? asked : size_min(own ? own : longest, longest);
    loading->model->max_tokens = limit;
    return (limit > facts->special_tokens[0] && limit <= longest) ||
           fail(loading->error, ERROR_INVALID_VALUE, "max_tokens",
                "max_tokens is %zu, but this model takes from %zu to %zu", limit,
                facts->special_tokens[0] + 1, longest);
}

// As sentence-transformers counts them: without a special token that would close the text.
static bool count_unpooled(Loading *loading, Prompt *prompt) {
    Tokens tokens;
    if (!text_model_tokenise(loading->model, &(TextInput){.text = prompt->text}, &(TextRules){0},
                             &tokens, loading->error))
        return false;
    prompt->unpooled = tokens.count - (tokens.count && tokens.tokens[tokens.count - 1].is_special);
    memory_free(tokens.tokens);
    return true;
}

static bool add_prompt(Loading *loading, const Setting *prompts, const char *name) {
    Setting given = setting_member(prompts, name);
    Prompt *prompt = &loading->model->prompts[loading->model->prompt_count++];
    Source text;
    if (!setting_read_text(&given, &text))
        return false;
    prompt->name = keep(loading, name, strlen(name));
    prompt->text = (Source){.bytes = keep(loading, text.bytes, text.size), .size = text.size};
    return prompt->name && prompt->text.bytes &&
           (!loading->modules.skips_prompt || !text.size || count_unpooled(loading, prompt));
}

static bool read_prompts(Loading *loading) {
    TextModel *model = loading->model;
    const Setting *root = &loading->library_config;
    Setting prompts = setting_member(root, "prompts");
    Setting chosen = setting_member(root, "default_prompt_name");
    if (!setting_check_members(root, "__version__ model_type prompts default_prompt_name "
                                     "similarity_fn_name activation_fn"))
        return false;
    if (prompts.json && !json_is_object(prompts.json))
        return setting_fail(&prompts, "must be an object");
    if (!(model->prompts =
              allocate(loading, (json_object_size(prompts.json) + 1) * sizeof(Prompt))))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach(prompts.json, name, value) {
        if (setting_equals(&chosen, name))
            model->default_prompt = &model->prompts[model->prompt_count];
        if (!add_prompt(loading, &prompts, name))
            return false;
    }
    return !chosen.json || model->default_prompt ||
           setting_fail(&chosen, "names none of the prompts");
}

static bool read_labels(Loading *loading) {
    TextModel *model = loading->model;
    Setting names = setting_member(&loading->config, "id2label");
    Setting problem = setting_member(&loading->config, "problem_type");
    model->labels_are_apart =
        model->width == 1 || setting_equals(&problem, "multi_label_classification");
    if (names.json && json_object_size(names.json) != model->width)
        return setting_fail(&names, "must name the %zu labels that the weights have", model->width);
    if (!(model->labels = allocate(loading, model->width * sizeof(char *))))
        return false;
    for (size_t i = 0; i < model->width; i++) {
        char unnamed[32];
        Source text = {.bytes = unnamed,
                       .size = (size_t)snprintf(unnamed, sizeof unnamed, "LABEL_%zu", i)};
        Setting name = setting_member(&names, unnamed + strlen("LABEL_"));
        if ((names.json && !setting_read_text(&name, &text)) ||
            !(model->labels[i] = keep(loading, text.bytes, text.size)))
            return false;
    }
    return true;
}

// `architectures` often names the model that this one was made from, so the weights have the say.
// But a head that labels each token has the same weights as one that labels the text.
static bool choose_task(Loading *loading) {
    TextModel *model = loading->model;
    const Architecture *architecture = &loading->architecture;
    model->task = TASK_EMBED;
    model->pooling =
        loading->options->pooling ? loading->options->pooling : loading->modules.pooling;
    if (model->pooling)
        return true;
    Setting classes = setting_member(&loading->config, "architectures");
    Setting first = setting_element(&classes, 0);
    const char *class = json_is_string(first.json) ? json_string_value(first.json) : "";
    if (strstr(class, "ForTokenClassification") || strstr(class, "ForQuestionAnswering") ||
        strstr(class, "ForMultipleChoice"))
        return setting_fail(&first,
                            "is %.60s, whose head is not supported; add ?pooling=mean to embed "
                            "with its body, or export it to ONNX",
                            class);
    const Entry *head =
        checkpoint_find(&loading->weights, architecture->family->head->logits, "weight").entry;
    model->pooling = head ? architecture->head_pooling : POOLING_MEAN;
    if (!head)
        return true;
    model->default_prompt = NULL;
    model->width = size_max(head->array.shape.dims[0], 1);
    model->task = model->width == 1 ? TASK_RERANK : TASK_CLASSIFY;
    return read_labels(loading);
}

// A model loads without any of these, but would then give other answers than its authors meant.
static bool check_folder_is_whole(const Loading *loading) {
    bool has_modules = loading->modules.pooling != POOLING_DEFAULT;
    bool guesses_pooling = loading->model->task == TASK_EMBED && !loading->options->pooling;
    const char *names[] = {"tokenizer_config.json", guesses_pooling ? "modules.json" : NULL,
                           has_modules ? "sentence_bert_config.json" : NULL,
                           has_modules ? "config_sentence_transformers.json" : NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && !loading->files->vouch(loading->files->context, names[i], loading->error))
            return false;
    return true;
}

static bool build(Loading *loading) {
    TextModel *model = loading->model;
    Blueprint blueprint = {&loading->architecture, &loading->weights, &loading->modules,
                           model->pooling,         model->width,      model->max_tokens};
    const WeightOptions *weights = &loading->options->weights;
    GraphOptions options = {.fold = engine_fold, .weights = *weights};
    model->plan = plan_create(graph_build(&options, network_build, &blueprint, loading->error),
                              loading->error);
    if (!model->plan)
        return false;
    model->width = (size_t)model->plan->graph->outputs[0].value->dims.at[1];
    for (const Node *node = model->plan->graph->nodes; !model->weights_dtype; node = node->next)
        if (node->primitive == PRIMITIVE_PRODUCT)
            model->weights_dtype = node->inputs[1]->root->dtype;
    return true;
}

static bool load(Loading *loading) {
    const ModelFiles *files = loading->files;
    const Architecture *architecture = &loading->architecture;
    TextModel *model = loading->model;
    Error *error = loading->error;
    if (!files_load_settings(files, "config.json", &loading->config, error) ||
        !architecture_read(&loading->config, &loading->architecture) ||
        !modules_read(files, &loading->modules, error) ||
        !files_load_settings(files, "config_sentence_transformers.json", &loading->library_config,
                             error))
        return false;
    *model = (TextModel){
        .family = architecture->family->name,
        .id_count = architecture->words,
        .token_input = loading->options->token_input,
        .strips = loading->modules.pooling != POOLING_DEFAULT,
        .lowers_case = loading->modules.lowers_case,
        .positions_follow_padding = architecture->family->positions == POSITIONS_AFTER_PADDING,
        .padding_id = architecture->padding_id,
    };
    if (!load_tokeniser(loading) || !choose_limit(loading) || !read_prompts(loading) ||
        !checkpoint_open(&loading->weights, files, "", error))
        return false;
    checkpoint_find_prefix(&loading->weights, architecture->family->body->words);
    return choose_task(loading) && check_folder_is_whole(loading) && build(loading);
}

TextModel *text_model_load(const ModelFiles *files, const TextOptions *options, Error *error) {
    Loading loading = {files, options, memory_alloc_zeroed(sizeof(TextModel)), .error = error};
    bool done = loading.model ? load(&loading) : fail_out_of_memory(error);
    json_decref(loading.config.json);
    json_decref(loading.library_config.json);
    modules_clear(&loading.modules);
    checkpoint_close(&loading.weights);
    if (done)
        return loading.model;
    text_model_free(loading.model);
    return NULL;
}

void text_model_free(TextModel *model) {
    if (!model)
        return;
    plan_release(model->plan);
    tokeniser_free(model->tokeniser);
    pool_free(&model->pool);
    memory_free(model);
}

const char *text_model_pooling_name(const TextModel *model) {
    return POOLING_NAMES[model->pooling];
}
