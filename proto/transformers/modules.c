// Reads the list of modules, and each one's settings. Every key is checked.
#include "proto/transformers/modules.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/graph/op.h"

const char *const POOLING_NAMES[POOLING_COUNT] = {
    "", "mean", "cls", "last", "max", "mean_sqrt_len_tokens", "weightedmean"};

// The class's own name, as its place in the package has changed between releases.
static const char *class_of(const Setting *type, const char *package) {
    const char *whole = json_string_value(type->json);
    bool is_ours = whole && strncmp(whole, package, strlen(package)) == 0;
    return is_ours ? strrchr(whole, '.') + 1 : "";
}

static bool refuse_class(const Setting *type) {
    Source name;
    return setting_read_text(type, &name) &&
           setting_fail(type, "is \"%s\", which is not supported here", name.bytes);
}

static bool read_transformer(const Setting *settings, Modules *modules) {
    static const char *const TASKS[] = {"feature-extraction", "sequence-classification"};
    static const char *const ARGUMENTS[] = {"model_args", "tokenizer_args", "config_args"};
    for (size_t i = 0; i < COUNT_OF(ARGUMENTS); i++) {
        Setting arguments = setting_member(settings, ARGUMENTS[i]);
        if (arguments.json && !setting_check_members(&arguments, ""))
            return false;
    }
    Setting task = setting_member(settings, "transformer_task");
    size_t index;
    return setting_check_members(settings, "max_seq_length do_lower_case model_args tokenizer_args "
                                           "config_args transformer_task modality_config "
                                           "module_output_name") &&
           (!task.json || setting_choose(&task, TASKS, &index)) &&
           setting_read_size(settings, "max_seq_length", &modules->max_tokens) &&
           setting_read_flag(settings, "do_lower_case", &modules->lowers_case);
}

static bool read_pooling_mode(const Setting *settings, Modules *modules) {
    static const struct {
        const char *name, *flag;
        Pooling pooling;
    } MODES[] = {
        {"mean", "pooling_mode_mean_tokens", POOLING_MEAN},
        {"cls", "pooling_mode_cls_token", POOLING_CLS},
        {"lasttoken", "pooling_mode_lasttoken", POOLING_LAST},
        {"max", "pooling_mode_max_tokens", POOLING_MAX},
        {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", POOLING_MEAN_SQRT_LENGTH},
        {"weightedmean", "pooling_mode_weightedmean_tokens", POOLING_WEIGHTED_MEAN},
    };
    Setting mode = setting_member(settings, "pooling_mode");
    size_t named = 0;
    if (mode.json && !setting_choose(&mode, MODES, &named))
        return false;
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        bool is_set = i == named;
        if (!mode.json && !setting_read_flag(settings, MODES[i].flag, &is_set))
            return false;
        Setting flag = setting_member(settings, MODES[i].flag);
        if (is_set && modules->pooling)
            return setting_fail(&flag, "is set beside %s pooling, and only one is supported",
                                POOLING_NAMES[modules->pooling]);
        modules->pooling = is_set ? MODES[i].pooling : modules->pooling;
    }
    return modules->pooling || setting_fail(settings, "sets no pooling mode");
}

static bool read_pooling(const Setting *settings, Modules *modules) {
    bool includes_prompt = true;
    if (!setting_check_members(
            settings, "word_embedding_dimension embedding_dimension include_prompt "
                      "pooling_mode pooling_mode_mean_tokens pooling_mode_cls_token "
                      "pooling_mode_lasttoken pooling_mode_max_tokens "
                      "pooling_mode_mean_sqrt_len_tokens pooling_mode_weightedmean_tokens") ||
        !setting_read_flag(settings, "include_prompt", &includes_prompt) ||
        !read_pooling_mode(settings, modules))
        return false;
    modules->skips_prompt = !includes_prompt;
    Setting flag = setting_member(settings, "include_prompt");
    return includes_prompt ||
           (modules->pooling != POOLING_MAX && modules->pooling != POOLING_CLS) ||
           setting_fail(&flag, "is false, which is not supported with %s pooling",
                        POOLING_NAMES[modules->pooling]);
}

static bool read_dense_activation(const Setting *settings, int *result) {
    static const struct {
        const char *name;
        int op;
    } CLASSES[] = {{"Identity", NO_ACTIVATION}, {"Tanh", OP_TANH}, {"ReLU", OP_RELU},
                   {"GELU", OP_GELU},           {"SiLU", OP_SILU}, {"Sigmoid", OP_SIGMOID}};
    Setting type = setting_member(settings, "activation_function");
    const char *name = type.json ? class_of(&type, "torch.nn.") : "Tanh";
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++)
        if (strcmp(name, CLASSES[i].name) == 0) {
            *result = CLASSES[i].op;
            return true;
        }
    return refuse_class(&type);
}

static bool check_acts_on_pooled(const Setting *settings, const char *name) {
    static const char *const VALUES[] = {"sentence_embedding"};
    Setting value = setting_member(settings, name);
    size_t index;
    return !value.json || setting_choose(&value, VALUES, &index);
}

static bool read_dense(const Setting *settings, Modules *modules) {
    LaterModule *dense = &modules->later[modules->later_count - 1];
    dense->is_dense = dense->has_bias = true;
    return setting_check_members(settings, "in_features out_features bias activation_function "
                                           "module_input_name module_output_name") &&
           check_acts_on_pooled(settings, "module_input_name") &&
           check_acts_on_pooled(settings, "module_output_name") &&
           setting_read_size(settings, "in_features", &dense->inputs) &&
           setting_read_size(settings, "out_features", &dense->outputs) &&
           ((dense->inputs && dense->outputs) ||
            setting_fail(settings, "needs in_features and out_features")) &&
           setting_read_flag(settings, "bias", &dense->has_bias) &&
           read_dense_activation(settings, &dense->activation);
}

static bool read_file(const ModelFiles *files, const char *directory, const char *file,
                      bool (*read)(const Setting *, Modules *), Modules *modules, Error *error) {
    char name[2 * FIELD_SIZE];
    snprintf(name, sizeof name, "%s%s", directory, file);
    Setting settings;
    bool done = files_load_settings(files, name, &settings, error) &&
                (*directory == '\0' || json_object_size(settings.json) > 0 ||
                 setting_fail(&settings, "is missing or empty")) &&
                read(&settings, modules);
    json_decref(settings.json);
    return done;
}

static bool read_module(const ModelFiles *files, const Setting *module, size_t index,
                        Modules *modules) {
    Setting type = setting_member(module, "type"), path = setting_member(module, "path");
    const char *name = class_of(&type, "sentence_transformers.");
    Source given;
    if (!setting_check_members(module, "idx name path") || !setting_read_text(&path, &given))
        return false;
    if (index == 0 && strcmp(name, "Transformer") == 0)
        return given.size == 0 || setting_fail(&path, "must be empty: the transformer is read from "
                                                      "the top of the folder");
    char directory[FIELD_SIZE];
    snprintf(directory, sizeof directory, "%.90s/", given.size ? given.bytes : ".");
    Error *error = module->error;
    if (index == 1 && strcmp(name, "Pooling") == 0)
        return read_file(files, directory, "config.json", read_pooling, modules, error);
    bool is_dense = strcmp(name, "Dense") == 0;
    if (index < 2 || modules->later_count == MAX_LATER_MODULES ||
        (!is_dense && strcmp(name, "Normalize") != 0))
        return refuse_class(&type);
    LaterModule *later = &modules->later[modules->later_count++];
    return !is_dense || (read_file(files, directory, "config.json", read_dense, modules, error) &&
                         checkpoint_open(&later->weights, files, directory, error));
}

bool modules_read(const ModelFiles *files, Modules *modules, Error *error) {
    static const char FILE_NAME[] = "modules.json";
    Source text;
    Setting list = {0};
    bool done = files_load(files, FILE_NAME, &text, error) &&
                (!text.bytes ||
                 (setting_parse_any(FILE_NAME, text, &list, error) && setting_check_list(&list)));
    for (size_t i = 0; done && i < json_array_size(list.json); i++) {
        Setting module = setting_element(&list, i);
        done = read_module(files, &module, i, modules);
    }
    json_decref(list.json);
    memory_free((void *)text.bytes);
    return done &&
           read_file(files, "", "sentence_bert_config.json", read_transformer, modules, error);
}

void modules_clear(Modules *modules) {
    for (size_t i = 0; i < modules->later_count; i++)
        checkpoint_close(&modules->later[i].weights);
}
