// Reads each kind of pre-tokeniser as a few passes.
#include "proto/tokeniser/splitter.h"

enum { MOST_PASSES_OF_A_KIND = 3 };

static const Pass SPLIT_ON_SPACES = {.is_delimiter = char_is_space, .rule = DELIMITER_REMOVED};

static Pass *add(Splitter *splitter, Pass pass) {
    splitter->passes[splitter->count] = pass;
    return &splitter->passes[splitter->count++];
}

static bool read_rule(const Setting *setting, Pass *pass) {
    static const char *const RULES[] = {
        [DELIMITER_REMOVED] = "Removed",
        [DELIMITER_ISOLATED] = "Isolated",
        [DELIMITER_ENDS_WORD] = "MergedWithPrevious",
        [DELIMITER_STARTS_WORD] = "MergedWithNext",
        [DELIMITER_RUNS_JOINED] = "Contiguous",
    };
    Setting name = setting_member(setting, "behavior");
    size_t rule = DELIMITER_ISOLATED;
    bool done = !name.json || setting_choose(&name, RULES, &rule);
    pass->rule = rule;
    return done;
}

static bool read_sequence(const Setting *setting, Splitter *splitter) {
    Setting list = setting_member(setting, "pretokenizers");
    bool done = setting_check_list(&list);
    for (size_t i = 0; done && i < json_array_size(list.json); i++) {
        Setting element = setting_element(&list, i);
        done = splitter_read(&element, splitter);
    }
    return done;
}

static bool read_whitespace_split(const Setting *setting, Splitter *splitter) {
    (void)setting;
    return add(splitter, SPLIT_ON_SPACES);
}

static bool read_whitespace(const Setting *setting, Splitter *splitter) {
    return read_whitespace_split(setting, splitter) &&
           add(splitter, (Pass){.is_delimiter = char_is_word, .rule = DELIMITER_RUNS_JOINED});
}

static bool read_punctuation(const Setting *setting, Splitter *splitter) {
    return read_rule(setting, add(splitter, (Pass){.is_delimiter = char_is_punctuation}));
}

static bool read_bert(const Setting *setting, Splitter *splitter) {
    return read_whitespace_split(setting, splitter) && read_punctuation(setting, splitter);
}

static bool read_digits(const Setting *setting, Splitter *splitter) {
    bool isolates = false;
    return setting_read_flag(setting, "individual_digits", &isolates) &&
           add(splitter, (Pass){.is_delimiter = char_is_numeric,
                                .rule = isolates ? DELIMITER_ISOLATED : DELIMITER_RUNS_JOINED});
}

static bool read_delimiter(const Setting *setting, Splitter *splitter) {
    Setting delimiter = setting_member(setting, "delimiter");
    return setting_read_char(&delimiter, &add(splitter, (Pass){.rule = DELIMITER_REMOVED})->mark);
}

static bool read_split(const Setting *setting, Splitter *splitter) {
    Pass *pass = add(splitter, (Pass){.kind = PASS_SPLIT});
    Setting pattern = setting_member(setting, "pattern");
    bool done = pattern_read(&pattern, &pass->pattern) && read_rule(setting, pass) &&
                setting_read_flag(setting, "invert", &pass->is_inverted);
    splitter->looks_far |= !pass->pattern.is_local;
    return done;
}

// trim_offsets has an effect only in a post-processor.
static bool read_byte_level(const Setting *setting, Splitter *splitter) {
    bool prefixes = true, splits = true;
    if (!setting_read_flag(setting, "add_prefix_space", &prefixes) ||
        !setting_read_flag(setting, "use_regex", &splits))
        return false;
    if (prefixes)
        add(splitter, (Pass){.kind = PASS_PREFIX, .mark = ' '});
    if (splits && !pattern_compile(setting, BYTE_LEVEL_PATTERN,
                                   &add(splitter, (Pass){.rule = DELIMITER_ISOLATED})->pattern))
        return false;
    return add(splitter, (Pass){.kind = PASS_BYTES});
}

// Older files have add_prefix_space, and repeat the replacement as str_rep.
static bool read_metaspace(const Setting *setting, Splitter *splitter) {
    enum { ALWAYS, FIRST, NOT_AT_ALL };
    static const char *const SCHEMES[] = {"always", "first", "never"};
    Setting replacement = setting_member(setting, "replacement");
    Setting scheme_name = setting_member(setting, "prepend_scheme");
    uint32_t mark;
    size_t scheme = ALWAYS;
    bool prefixes = true, splits = true;
    if (!setting_read_char(&replacement, &mark) ||
        (scheme_name.json && !setting_choose(&scheme_name, SCHEMES, &scheme)) ||
        !setting_read_flag(setting, "add_prefix_space", &prefixes) ||
        !setting_read_flag(setting, "split", &splits))
        return false;
    add(splitter, (Pass){.kind = PASS_MARK_SPACES, .mark = mark});
    if (prefixes && scheme != NOT_AT_ALL)
        add(splitter, (Pass){.kind = PASS_PREFIX, .mark = mark, .only_first = scheme == FIRST});
    if (splits)
        add(splitter, (Pass){.mark = mark, .rule = DELIMITER_STARTS_WORD});
    return true;
}

static const struct {
    const char *type, *members;
    bool (*read)(const Setting *setting, Splitter *splitter);
} KINDS[] = {
    {"Sequence", "pretokenizers", read_sequence},
    {"BertPreTokenizer", "", read_bert},
    {"Whitespace", "", read_whitespace},
    {"WhitespaceSplit", "", read_whitespace_split},
    {"Punctuation", "behavior", read_punctuation},
    {"Digits", "individual_digits", read_digits},
    {"CharDelimiterSplit", "delimiter", read_delimiter},
    {"Split", "pattern behavior invert", read_split},
    {"ByteLevel", "add_prefix_space trim_offsets use_regex", read_byte_level},
    {"Metaspace", "replacement str_rep add_prefix_space prepend_scheme split", read_metaspace},
};

bool splitter_read(const Setting *setting, Splitter *splitter) {
    if (!setting->json)
        return true;
    if (splitter->count + MOST_PASSES_OF_A_KIND > MAX_PASSES)
        return setting_fail(setting, "makes too many steps of splitting");
    Setting type = setting_member(setting, "type");
    size_t kind;
    return setting_choose(&type, KINDS, &kind) &&
           setting_check_members(setting, KINDS[kind].members) &&
           KINDS[kind].read(setting, splitter);
}

void splitter_free(Splitter *splitter) {
    for (size_t i = 0; i < splitter->count; i++)
        pattern_free(&splitter->passes[i].pattern);
}
