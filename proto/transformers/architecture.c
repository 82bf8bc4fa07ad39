// Reads config.json. A key that transformers itself never reads cannot change an answer, and real
// files are full of them, so only those that it does read are checked.
#include "proto/transformers/architecture.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"

static bool read_family(const Setting *config, Architecture *architecture) {
    Setting type = setting_member(config, "model_type");
    char known[MESSAGE_SIZE / 2] = "";
    for (size_t i = 0; i < TRANSFORMER_FAMILY_COUNT; i++) {
        const TransformerFamily *family = &TRANSFORMER_FAMILIES[i];
        if (setting_equals(&type, family->name))
            architecture->family = family;
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "", family->name);
    }
    const char *given = json_string_value(type.json);
    return architecture->family ||
           setting_fail(&type, "is %.60s, but must be one of %s; export any other model to ONNX",
                        given ? given : "missing", known);
}

// Settings that are built for one value only. That value is JSON, and null stands for absent.
static bool check_fixed_settings(const Setting *config, const TransformerFamily *family) {
    const struct {
        const char *name, *value;
    } fixed[] = {
        {"auto_map", "null"}, // the model's own Python code
        {"quantization_config", "null"},
        {"pruned_heads", "{}"},
        {"add_cross_attention", "false"},
        {"is_encoder_decoder", "false"},
        {family->is_causal ? NULL : "is_decoder", "false"},
        {"is_causal", family->is_causal ? "true" : "false"},
        {family->is_causal ? "use_bidirectional_attention" : NULL, "false"},
        {family->body->positions ? "position_embedding_type" : NULL, "\"absolute\""},
        {family->body->distances ? "relative_attention_num_buckets" : NULL, "32"},
        {"partial_rotary_factor", "1"},
        {"rope_interleaved", "false"},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        Setting setting = setting_member(config, fixed[i].name);
        char given[64] = "";
        if (json_is_number(setting.json))
            snprintf(given, sizeof given, "%g", json_number_value(setting.json));
        else if (json_dumpb(setting.json, given, sizeof given - 1, JSON_ENCODE_ANY) >= sizeof given)
            snprintf(given, sizeof given, "set");
        if (setting.json && strcmp(given, fixed[i].value) != 0)
            return setting_fail(&setting, "is %s, which is not supported", given);
    }
    return true;
}

static bool require_size(const Setting *config, const char *name, uint32_t *result) {
    Setting size = setting_member(config, name);
    return size.json ? setting_read_size(config, name, result) : setting_fail(&size, "is missing");
}

static bool read_heads(const Setting *config, Architecture *all) {
    const ConfigKeys *keys = all->family->keys;
    all->shared_heads = all->heads;
    all->head_size = all->width / all->heads;
    if (!setting_read_size(config, keys->shared_heads, &all->shared_heads) ||
        !setting_read_size(config, keys->head_size, &all->head_size))
        return false;
    bool is_rotary = all->family->positions == POSITIONS_ROTARY;
    Setting heads = setting_member(config, keys->heads);
    if (all->heads % all->shared_heads || (!keys->head_size && all->width % all->heads))
        return setting_fail(&heads, "is %u, which does not suit the other sizes", all->heads);
    return (all->head_size && all->head_size <= MAX_HEAD_SIZE &&
            !(is_rotary && all->head_size % 2)) ||
           setting_fail(&heads, "gives heads of %u values, which is not supported", all->head_size);
}

static bool read_sizes(const Setting *config, Architecture *all) {
    const ConfigKeys *keys = all->family->keys;
    Setting layers = setting_member(config, keys->layers);
    all->types = 2;
    return require_size(config, keys->width, &all->width) &&
           require_size(config, keys->inner_width, &all->inner_width) &&
           require_size(config, keys->layers, &all->layers) &&
           setting_read_number(&layers, MAX_LAYERS, &all->layers) &&
           require_size(config, keys->heads, &all->heads) &&
           require_size(config, "vocab_size", &all->words) &&
           require_size(config, "max_position_embeddings", &all->positions) &&
           (!all->family->body->types ||
            setting_read_size(config, "type_vocab_size", &all->types)) &&
           read_heads(config, all);
}

static bool read_padding(const Setting *config, Architecture *all) {
    Setting id = setting_member(config, "pad_token_id");
    all->padding_id = json_is_number(id.json)
                          ? (int32_t)fmin(fmax(json_number_value(id.json), -1), INT32_MAX)
                          : -1;
    all->longest = all->positions;
    if (all->family->positions != POSITIONS_AFTER_PADDING)
        return true;
    if (!id.json || all->family->body->distances) // MPNet's code has its own
        all->padding_id = 1;
    all->longest -= (uint32_t)all->padding_id + 1;
    return (all->padding_id >= 0 && all->padding_id + 1 < all->positions) ||
           setting_fail(&id, "must be a number below max_position_embeddings");
}

static bool read_activation(const Setting *config, const char *name, int *result) {
    static const struct {
        const char *name;
        int op;
    } ACTIVATIONS[] = {
        {"gelu", OP_GELU},           {"gelu_python", OP_GELU},
        {"gelu_new", OP_GELU_TANH},  {"gelu_pytorch_tanh", OP_GELU_TANH},
        {"gelu_fast", OP_GELU_TANH}, {"relu", OP_RELU},
        {"silu", OP_SILU},           {"swish", OP_SILU},
        {"tanh", OP_TANH},           {"sigmoid", OP_SIGMOID},
    };
    Setting setting = setting_member(config, name);
    size_t index;
    if (!setting.json)
        return true;
    if (!setting_choose(&setting, ACTIVATIONS, &index))
        return false;
    *result = ACTIVATIONS[index].op;
    return true;
}

static bool read_head(const Setting *config, Architecture *all) {
    static const char *const POOLINGS[] = {"cls", "mean"};
    const TransformerFamily *family = all->family;
    Setting pooling = setting_member(config, family->keys->head_pooling);
    size_t is_mean = 0;
    if (pooling.json && !setting_choose(&pooling, POOLINGS, &is_mean))
        return false;
    all->head_pooling = is_mean ? POOLING_MEAN : family->head->pooling;
    all->head_activation = family->head->activation;
    return read_activation(config, family->keys->head_activation, &all->head_activation);
}

static bool read_biases(const Setting *config, Architecture *all) {
    static const struct {
        const char *name;
        unsigned biases;
    } SWITCHES[] = {
        {"attention_bias", BIAS_QKV | BIAS_ATTENTION_OUT},
        {"mlp_bias", BIAS_FEED_FORWARD},
        {"norm_bias", BIAS_NORM},
        {"classifier_bias", BIAS_HEAD},
    };
    all->biases = all->family->biases;
    for (size_t i = 0; i < COUNT_OF(SWITCHES); i++) {
        bool is_set = false;
        if (!setting_read_flag(config, SWITCHES[i].name, &is_set))
            return false;
        all->biases |= is_set ? SWITCHES[i].biases & all->family->optional_biases : 0;
    }
    return true;
}

static const char *const REACH_NAMES[REACH_COUNT] = {"full_attention", "sliding_attention"};

static bool read_alternating_windows(const Setting *config, Architecture *all) {
    uint32_t period = 3, span = 128;
    if (!setting_read_size(config, "global_attn_every_n_layers", &period) ||
        !setting_read_size(config, "local_attention", &span))
        return false;
    all->window = span / 2;
    for (uint32_t layer = 0; layer < all->layers; layer++)
        all->reaches[layer] = layer % period ? REACH_LOCAL : REACH_GLOBAL;
    return true;
}

static bool read_last_windows(const Setting *config, Architecture *all) {
    bool slides = false;
    uint32_t first = 28, span = 4096;
    Setting global_layers = setting_member(config, "max_window_layers");
    if (!setting_read_flag(config, "use_sliding_window", &slides) ||
        (slides && !setting_read_size(config, "sliding_window", &span)) ||
        (global_layers.json && !setting_read_number(&global_layers, INT32_MAX, &first)))
        return false;
    all->window = slides ? span - 1 : 0;
    for (uint32_t layer = first; slides && layer < all->layers; layer++)
        all->reaches[layer] = REACH_LOCAL;
    return true;
}

static bool read_windows(const Setting *config, Architecture *all) {
    WindowRule rule = all->family->windows;
    if ((rule == WINDOWS_BETWEEN_GLOBAL && !read_alternating_windows(config, all)) ||
        (rule == WINDOWS_IN_LAST_LAYERS && !read_last_windows(config, all)))
        return false;
    Setting types = setting_member(config, "layer_types");
    for (uint32_t layer = 0; layer < all->layers; layer++) {
        Setting type = setting_element(&types, layer);
        size_t reach = all->reaches[layer];
        if (types.json && !setting_choose(&type, REACH_NAMES, &reach))
            return false;
        all->reaches[layer] = (Reach)reach;
        if (reach == REACH_LOCAL && !all->window)
            return setting_fail(&type, "is local, but no window of 2 or more tokens is set");
    }
    return true;
}

// transformers 5 moved theta into rope_parameters, which may have an entry for each reach.
static bool read_rotary(const Setting *config, Reach reach, Architecture *all) {
    const ConfigKeys *keys = all->family->keys;
    double theta = all->family->theta;
    if (!setting_read_positive(config, keys->theta, &theta))
        return false;
    // A local theta of null stands for the global one.
    if (reach == REACH_LOCAL && keys->local_theta &&
        !json_object_get(config->json, keys->local_theta))
        theta = 1e4;
    if (reach == REACH_LOCAL && !setting_read_positive(config, keys->local_theta, &theta))
        return false;
    Setting scaling = setting_member(config, "rope_parameters");
    if (!scaling.json)
        scaling = setting_member(config, "rope_scaling");
    if (json_object_get(scaling.json, REACH_NAMES[REACH_GLOBAL]))
        scaling = setting_member(&scaling, REACH_NAMES[reach]);
    return rotary_read(&scaling, theta, all->head_size, &all->rotaries[reach]);
}

bool architecture_read(const Setting *config, Architecture *architecture) {
    *architecture = (Architecture){0};
    if (!read_family(config, architecture))
        return false;
    const TransformerFamily *family = architecture->family;
    architecture->epsilon = family->epsilon;
    architecture->activation = family->is_causal ? OP_SILU : OP_GELU;
    return check_fixed_settings(config, family) && read_sizes(config, architecture) &&
           read_padding(config, architecture) &&
           setting_read_positive(config, family->keys->epsilon, &architecture->epsilon) &&
           read_activation(config, family->keys->activation, &architecture->activation) &&
           read_head(config, architecture) && read_biases(config, architecture) &&
           read_windows(config, architecture) &&
           (family->positions != POSITIONS_ROTARY ||
            (read_rotary(config, REACH_GLOBAL, architecture) &&
             read_rotary(config, REACH_LOCAL, architecture)));
}
