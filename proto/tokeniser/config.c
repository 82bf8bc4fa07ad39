// Writes the settings of transformers into the tree of tokenizer.json, before that is read.
#include "proto/tokeniser/config.h"

#include <stdlib.h>

#include "compute/base/checked.h"

// The classes that can do with a vocab.txt. A class's fast twin counts as the same.
static const char *const WORDPIECE_CLASSES[] = {"BertTokenizer", "DistilBertTokenizer",
                                                "ElectraTokenizer", "MPNetTokenizer"};

typedef enum { BOS, EOS, UNK, SEP, PAD, CLS, MASK, ROLE_COUNT } Role;

static const struct {
    const char *name, *in_bert, *in_mpnet;
} ROLES[ROLE_COUNT] = {
    [BOS] = {"bos_token", NULL, "<s>"},          [EOS] = {"eos_token", NULL, "</s>"},
    [UNK] = {"unk_token", "[UNK]", "[UNK]"},     [SEP] = {"sep_token", "[SEP]", "</s>"},
    [PAD] = {"pad_token", "[PAD]", "<pad>"},     [CLS] = {"cls_token", "[CLS]", "<s>"},
    [MASK] = {"mask_token", "[MASK]", "<mask>"},
};

static const char *class_of(const TokeniserConfig *config) {
    return json_string_value(json_object_get(config->settings.json, "tokenizer_class"));
}

static bool is_class(const TokeniserConfig *config, const char *name) {
    return class_of(config) && strncmp(class_of(config), name, strlen(name)) == 0;
}

// Without a class here, transformers takes that of the model, which for WordPiece is one of these.
static bool is_wordpiece_class(const TokeniserConfig *config) {
    for (size_t i = 0; i < COUNT_OF(WORDPIECE_CLASSES); i++)
        if (is_class(config, WORDPIECE_CLASSES[i]))
            return true;
    return !class_of(config);
}

static bool read_facts(const Setting *settings, TokeniserFacts *facts) {
    static const char *const SIDES[] = {"right", "left"};
    Setting length = setting_member(settings, "model_max_length");
    Setting side_name = setting_member(settings, "truncation_side");
    uint32_t limit = 0;
    size_t side = 0;
    if ((length.json && json_number_value(length.json) < INT32_MAX &&
         !setting_read_number(&length, INT32_MAX, &limit)) ||
        (side_name.json && !setting_choose(&side_name, SIDES, &side)))
        return false;
    facts->model_max_length = limit;
    facts->cuts_left = side == 1;
    Setting inputs = setting_member(settings, "model_input_names");
    facts->withholds_types = json_is_array(inputs.json);
    for (size_t i = 0; i < json_array_size(inputs.json); i++) {
        Setting input = setting_element(&inputs, i);
        facts->withholds_types &= !setting_equals(&input, "token_type_ids");
    }
    return true;
}

static bool refuse_if(const Setting *settings, const char *name, bool refused) {
    Setting setting = setting_member(settings, name);
    bool value = !refused;
    return setting_read_flag(settings, name, &value) &&
           (value != refused ||
            setting_fail(&setting, "is %s, which is not supported", value ? "true" : "false"));
}

static bool parse(const Source *files, TokeniserFile file, Setting *root, Error *error) {
    return setting_parse(TOKENISER_FILE_NAMES[file], files[file], root, error);
}

bool config_files_read(const Source files[TOKENISER_FILE_COUNT], TokeniserConfig *config,
                       TokeniserFacts *facts, Error *error) {
    config->has_only_vocab = !files[TOKENISER_JSON].bytes;
    return parse(files, TOKENISER_CONFIG, &config->settings, error) &&
           parse(files, TOKENISER_SPECIAL_TOKENS, &config->special_tokens, error) &&
           parse(files, TOKENISER_ADDED_TOKENS, &config->added_tokens, error) &&
           read_facts(&config->settings, facts) &&
           refuse_if(&config->settings, "split_special_tokens", true);
}

void config_files_free(TokeniserConfig *config) {
    json_decref(config->settings.json);
    json_decref(config->special_tokens.json);
    json_decref(config->added_tokens.json);
}

// A token is written as a string, or as an object with flags.
static const char *content_of(json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

// special_tokens_map.json counts only beside a configuration of the older kind.
static json_t *named(const TokeniserConfig *config, const char *name) {
    json_t *mapped = json_object_get(config->special_tokens.json, name);
    bool is_old = !json_object_get(config->settings.json, "added_tokens_decoder");
    return is_old && mapped ? mapped : json_object_get(config->settings.json, name);
}

// NULL if no token has the role.
static const char *spelling_of(const TokeniserConfig *config, Role role) {
    const char *spelling = content_of(named(config, ROLES[role].name));
    if (spelling || !config->has_only_vocab)
        return spelling;
    return is_class(config, "MPNetTokenizer") ? ROLES[role].in_mpnet : ROLES[role].in_bert;
}

bool config_describe_vocab(const TokeniserConfig *config, Setting *root) {
    const Setting *settings = &config->settings;
    Setting class = setting_member(settings, "tokenizer_class");
    if (!is_wordpiece_class(config))
        return setting_fail(&class, "is \"%s\", which is not supported without a tokenizer.json",
                            class_of(config));
    if (!refuse_if(settings, "do_basic_tokenize", false))
        return false;
    *root = (Setting){.file = TOKENISER_FILE_NAMES[TOKENISER_VOCAB], .error = settings->error};
    root->json = json_pack("{s:{s:s}, s:{s:s}, s:{s:s, s:s, s:i}}", "normalizer", "type",
                           "BertNormalizer", "pre_tokenizer", "type", "BertPreTokenizer", "model",
                           "unk_token", spelling_of(config, UNK), "continuing_subword_prefix", "##",
                           "max_input_chars_per_word", 100);
    return root->json || fail_out_of_memory(settings->error);
}

static bool copy_flag(const Setting *settings, const char *from, json_t *object, const char *to) {
    json_t *value = json_object_get(settings->json, from);
    bool unused;
    return setting_read_flag(settings, from, &unused) &&
           (!value || json_object_set(object, to, value) == 0 ||
            fail_out_of_memory(settings->error));
}

static bool is_of_type(const Setting *setting, const char *name) {
    Setting type = setting_member(setting, "type");
    return setting_equals(&type, name);
}

// A class that is named brings its defaults, which are those of a normaliser without the members.
static bool amend_bert(const TokeniserConfig *config, json_t *normaliser) {
    static const char *const NAMES[][2] = {{"do_lower_case", "lowercase"},
                                           {"strip_accents", "strip_accents"},
                                           {"tokenize_chinese_chars", "handle_chinese_chars"}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (class_of(config))
            json_object_del(normaliser, NAMES[i][1]);
        if (!copy_flag(&config->settings, NAMES[i][0], normaliser, NAMES[i][1]))
            return false;
    }
    return true;
}

static bool amend_steps(const TokeniserConfig *config, const Setting *root) {
    const Setting *settings = &config->settings;
    Setting normaliser = setting_member(root, "normalizer");
    Setting splitter = setting_member(root, "pre_tokenizer");
    if (is_of_type(&normaliser, "BertNormalizer") && is_wordpiece_class(config) &&
        !amend_bert(config, normaliser.json))
        return false;
    return !is_of_type(&splitter, "ByteLevel") ||
           !setting_member(settings, "add_prefix_space").json ||
           copy_flag(settings, "add_prefix_space", splitter.json, "add_prefix_space");
}

// The added tokens, and each of them by its content.
typedef struct {
    json_t *list, *by_content;
    bool failed;
} Additions;

// Takes over `token`. The flags of one that is there already change only if `overrides`.
static void add_token(Additions *additions, json_t *token, bool overrides) {
    const char *content = content_of(token);
    json_t *present = content ? json_object_get(additions->by_content, content) : NULL;
    if (present)
        additions->failed |= overrides && json_object_update(present, token) != 0;
    else
        additions->failed |= json_array_append(additions->list, token) != 0 ||
                             (content && json_object_set(additions->by_content, content, token));
    json_decref(token);
}

static void add_special(Additions *additions, json_t *stated, const char *spelling) {
    if (spelling)
        add_token(additions,
                  json_is_object(stated)
                      ? json_copy(stated)
                      : json_pack("{s:s, s:b}", "content", spelling, "special", 1),
                  false);
}

static int compare_ids(const void *left, const void *right) {
    double a = json_number_value(json_object_get(*(json_t *const *)left, "id"));
    double b = json_number_value(json_object_get(*(json_t *const *)right, "id"));
    return (a > b) - (a < b);
}

static bool is_special(const TokeniserConfig *config, const char *content) {
    json_t *others = named(config, "additional_special_tokens");
    for (size_t i = 0; i < ROLE_COUNT + json_array_size(others); i++) {
        const char *special = i < ROLE_COUNT ? spelling_of(config, i)
                                             : content_of(json_array_get(others, i - ROLE_COUNT));
        if (special && strcmp(special, content) == 0)
            return true;
    }
    return false;
}

// Those with ids, in the order of their ids: added_tokens_decoder, or else added_tokens.json.
static void add_numbered(const TokeniserConfig *config, Additions *additions) {
    json_t *decoder = json_object_get(config->settings.json, "added_tokens_decoder");
    json_t *source = decoder ? decoder : config->added_tokens.json, *value;
    Buffer tokens = {0};
    const char *key;
    json_object_foreach(source, key, value) {
        json_t *token = decoder ? json_copy(value)
                                : json_pack("{s:s, s:O, s:b}", "content", key, "id", value,
                                            "special", is_special(config, key));
        if (decoder && json_is_object(token))
            additions->failed |= json_object_set_new(token, "id", json_real(strtol(key, NULL, 10)));
        buffer_append(&tokens, &token, sizeof token);
        if (tokens.failed)
            json_decref(token);
    }
    size_t count = tokens.size / sizeof(json_t *);
    if (count)
        qsort(tokens.bytes, count, sizeof(json_t *), compare_ids);
    for (size_t i = 0; i < count; i++)
        add_token(additions, ((json_t **)tokens.bytes)[i], decoder != NULL);
    additions->failed |= tokens.failed;
    buffer_clear(&tokens);
}

static bool amend_added_tokens(const TokeniserConfig *config, const Setting *root) {
    Setting own = setting_member(root, "added_tokens");
    if (own.json && !setting_check_list(&own))
        return false;
    Additions additions = {json_array(), json_object(), false};
    for (size_t i = 0; i < json_array_size(own.json); i++)
        add_token(&additions, json_copy(json_array_get(own.json, i)), true);
    add_numbered(config, &additions);
    for (Role role = 0; role < ROLE_COUNT; role++)
        add_special(&additions, named(config, ROLES[role].name), spelling_of(config, role));
    json_t *others = named(config, "additional_special_tokens");
    for (size_t i = 0; i < json_array_size(others); i++)
        add_special(&additions, json_array_get(others, i), content_of(json_array_get(others, i)));
    json_decref(additions.by_content);
    return (json_object_set_new(root->json, "added_tokens", additions.list) == 0 &&
            !additions.failed) ||
           fail_out_of_memory(root->error);
}

bool config_amend(const TokeniserConfig *config, const Setting *root) {
    return amend_steps(config, root) && amend_added_tokens(config, root);
}

static uint32_t id_of(const TokeniserConfig *config, Role role, const Vocabulary *added) {
    const char *spelling = spelling_of(config, role);
    if (!spelling)
        return NO_ID;
    return vocabulary_find_text(added, (Source){.bytes = spelling, .size = strlen(spelling)});
}

static bool frame_vocab(const TokeniserConfig *config, const Vocabulary *added, Framing *framing) {
    uint32_t cls = id_of(config, CLS, added), sep = id_of(config, SEP, added);
    if (cls == NO_ID || sep == NO_ID)
        return setting_fail(&config->settings, "must not leave cls_token or sep_token empty");
    framing_set_marks(framing, cls, sep, is_class(config, "MPNetTokenizer"));
    return true;
}

// Llama's class builds its own frames. Other classes have no use for these two flags, unless they
// are a model's own code, so there a token that tokenizer.json lacks is refused.
static bool frame_by_flags(const TokeniserConfig *config, const Vocabulary *added,
                           Framing *framing) {
    static const char *const FLAGS[] = {[BOS] = "add_bos_token", [EOS] = "add_eos_token"};
    const Frame *single = &framing->frames[0];
    bool is_llama = is_class(config, "LlamaTokenizer"), changes = false;
    uint32_t ids[2];
    for (Role role = BOS; role <= EOS; role++) {
        Setting flag = setting_member(&config->settings, FLAGS[role]);
        const Part *edge = &single->parts[role == BOS ? 0 : single->count - 1];
        bool is_there = edge->kind == PART_SPECIAL, is_wanted = is_there;
        if (!setting_read_flag(&config->settings, FLAGS[role], &is_wanted))
            return false;
        ids[role] = !is_wanted ? NO_ID : is_there ? edge->id : id_of(config, role, added);
        if (is_wanted && !is_there && (!is_llama || ids[role] == NO_ID))
            return setting_fail(&flag, "is true, but tokenizer.json adds no such token");
        changes |= is_llama && is_wanted != is_there;
    }
    if (changes)
        framing_set_ends(framing, ids[BOS], ids[EOS]);
    return true;
}

bool config_amend_framing(const TokeniserConfig *config, const Vocabulary *added,
                          Framing *framing) {
    return (config->has_only_vocab ? frame_vocab : frame_by_flags)(config, added, framing);
}
